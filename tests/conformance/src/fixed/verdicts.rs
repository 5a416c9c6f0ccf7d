//! What a handler says of an attempt: in doubt, failed or interrupted.

use winddown_core::fixed::{Fate, Report, Status, Verdict as Says};

use super::jobs::{DRAIN, Jobs, PERSIST, Plan, ReportExt, SETTINGS, Said, Settings, scripted};
use crate::rig::{AT_ONCE, Rig, secs};
use crate::{Failure, Verdict};

/// Item 0 meets a plain error, item 1 may have had its effect, and item 2 has had none.
fn charge(item: u64) -> Said {
    let step = |failing, error| if item == failing { Err(error) } else { Ok(()) };
    step(0, "a plain error")?;
    step(1, "timed out").map_err(Says::in_doubt)?;
    step(2, "declined").map_err(Says::failed)
}

async fn drain_four_charges(rig: &Rig, settings: Settings) -> Result<Report, Failure> {
    let jobs = Jobs::<1>::open(rig, settings, DRAIN).await?;
    jobs.staff(scripted(rig, |item| (secs(1), charge(item))))?;
    jobs.load(0..4).await?;
    jobs.stop().await
}

pub(super) async fn an_error_that_may_have_had_its_effect_is_in_doubt(rig: Rig) -> Verdict {
    let report = drain_four_charges(&rig, SETTINGS).await?;
    check_eq!(report.counts(), "4 accepted, 1 completed, 2 failed, 1 in_doubt");
    check_eq!((report.named(Fate::InDoubt), report.status), ([1].into(), Status::InDoubt));
    Ok(())
}

pub(super) async fn a_pool_can_take_all_of_its_errors_as_doubt(rig: Rig) -> Verdict {
    let report = drain_four_charges(&rig, SETTINGS.errors_in_doubt(true)).await?;
    check_eq!(report.counts(), "4 accepted, 1 completed, 1 failed, 2 in_doubt");
    check_eq!(report.named(Fate::InDoubt), [0, 1]);
    Ok(())
}

pub(super) async fn an_interrupted_item_goes_to_any_policy(rig: Rig) -> Verdict {
    for plan in [Plan::AtOnce(Fate::Abandoned), PERSIST, DRAIN, Plan::DrainThen(Fate::HandedBack)] {
        let jobs = Jobs::<2>::open(&rig, SETTINGS, plan).await?;
        let pool = jobs.share();
        jobs.staff(move |_| {
            let pool = pool.clone();
            async move {
                pool.triggered().await;
                Err(Says::interrupted())
            }
        })?;
        jobs.load(0..5).await?;

        let (report, Plan::AtOnce(fate) | Plan::DrainThen(fate)) = (jobs.stop().await?, plan);
        check_eq!((report.ledger.count(fate), report.ending()), (5, (Status::Clean, AT_ONCE)));
        check_eq!([report.named(Fate::Abandoned), rig.sunk.sorted()].concat(), [0, 1, 2, 3, 4]);
        rig.sunk.take();
    }
    Ok(())
}

pub(super) async fn an_interrupted_item_keeps_its_place_before_a_lone_workers_queue(
    rig: Rig,
) -> Verdict {
    let jobs = Jobs::<1>::open(&rig, SETTINGS, DRAIN).await?;
    let script = |item| (secs(1), if item == 0 { Err(Says::interrupted()) } else { Ok(()) });
    jobs.staff(scripted(&rig, script))?;
    jobs.load(0..5).await?;

    check_eq!(jobs.stop().await?.ending(), (Status::Clean, secs(1)));
    check_eq!(rig.sunk.in_order(), [0, 1, 2, 3, 4]);
    Ok(())
}
