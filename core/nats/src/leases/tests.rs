use futures_util::FutureExt;

use super::*;

const SERVER: &str = "first";

/// A table whose leases last 10 s, and times in seconds.
struct Bench(Arc<Leases>, Instant);

impl Bench {
    fn new() -> Self {
        Self(Arc::default(), Instant::now())
    }

    fn at(&self, seconds: u64) -> Instant {
        self.1 + Duration::from_secs(seconds)
    }

    fn lease(&self, seconds: u64) -> Lease {
        let (reply, server, since) = ("ack".into(), SERVER.into(), self.at(seconds));
        let (ack_wait, era) = (Duration::from_secs(10), self.0.era());
        Lease { reply, is_last: false, server, since, ack_wait, era }
    }

    fn admit(&self, sequence: u64, lease: Lease) -> Option<Claim> {
        self.0.admit((sequence, String::new()), lease)
    }

    fn deliver(&self, sequence: u64, seconds: u64) -> Option<Claim> {
        self.admit(sequence, self.lease(seconds))
    }

    fn due(&self, seconds: u64) -> Vec<u64> {
        self.0.due(SERVER, self.at(seconds)).iter().map(|(id, _)| id.0).collect()
    }
}

#[test]
fn a_lease_that_is_not_renewed_ends_for_good() {
    let bench = Bench::new();
    let claim = bench.deliver(1, 0).unwrap();
    let standings = [5, 6, 10, 0].map(|seconds| claim.standing(SERVER, bench.at(seconds)));
    assert_eq!(standings, [Standing::Firm, Standing::Ending, Standing::Ended, Standing::Ended]);
}

#[test]
fn a_renewal_counts_from_its_sending_and_only_if_it_is_confirmed_in_time() {
    let bench = Bench::new();
    let [timely, late] = [1, 2].map(|sequence| bench.deliver(sequence, 0).unwrap());
    bench.0.renewed(timely.id(), bench.at(4), bench.at(9));
    bench.0.renewed(late.id(), bench.at(4), bench.at(10));
    assert_eq!(late.standing(SERVER, bench.at(10)), Standing::Ended);
    assert_eq!(timely.standing(SERVER, bench.at(13)), Standing::Ending);
    assert_eq!(timely.standing(SERVER, bench.at(14)), Standing::Ended);
}

#[test]
fn a_lease_ends_with_its_server() {
    let bench = Bench::new();
    assert_eq!(bench.deliver(1, 0).unwrap().standing("second", bench.at(0)), Standing::Ended);
}

#[test]
fn after_its_lease_only_a_message_that_has_started_is_renewed() {
    let bench = Bench::new();
    let [running, _waiting] = [1, 2].map(|sequence| bench.deliver(sequence, 0).unwrap());
    running.note_start();
    assert_eq!([1, 2].map(|seconds| bench.due(seconds).len()), [0, 2]);
    assert_eq!(bench.due(10), [1]);
}

#[test]
fn a_redelivery_renews_a_message_that_is_still_here() {
    let bench = Bench::new();
    let claim = bench.deliver(1, 0).unwrap();
    assert!(bench.deliver(1, 20).is_none());
    assert_eq!(claim.standing(SERVER, bench.at(21)), Standing::Firm);
}

#[test]
fn a_released_claim_frees_room_and_does_not_touch_the_next() {
    let bench = Bench::new();
    let first = bench.deliver(1, 0).unwrap();
    assert_eq!(bench.0.room(1).now_or_never(), None);
    first.release();
    assert_eq!(bench.0.room(1).now_or_never(), Some(1));
    let second = bench.deliver(1, 1).unwrap();
    drop(first);
    assert_eq!(second.standing(SERVER, bench.at(1)), Standing::Firm);
}

#[test]
fn a_last_delivery_outlasts_its_time_and_its_server() {
    let bench = Bench::new();
    let claim = bench.admit(1, Lease { is_last: true, ..bench.lease(0) }).unwrap();
    assert_eq!(claim.standing("second", bench.at(100)), Standing::Firm);
}

#[test]
fn with_lanes_nothing_overtakes_a_message_whose_lease_has_ended() {
    let bench = Bench::new();
    bench.0.note_lanes();
    let [running, lost, later] =
        [(1, 5), (2, 0), (3, 5)].map(|(sequence, at)| bench.deliver(sequence, at).unwrap());
    running.note_start();
    let on_its_way = bench.lease(10);
    let standings = [lost, later, running].map(|claim| claim.standing(SERVER, bench.at(10)));
    assert_eq!(standings, [Standing::Ended, Standing::Ended, Standing::Firm]);
    assert!(bench.admit(4, on_its_way).is_none());
    assert!(bench.deliver(2, 11).is_some());
}

#[test]
fn a_message_that_is_aside_takes_no_room_until_it_starts_again() {
    let bench = Bench::new();
    let claim = bench.deliver(1, 0).unwrap();
    claim.set_aside();
    assert_eq!(bench.0.room(1).now_or_never(), Some(1));
    claim.note_start();
    assert_eq!(bench.0.room(1).now_or_never(), None);
    claim.set_aside();
    drop(claim);
    assert_eq!(bench.0.room(1).now_or_never(), Some(1));
}
