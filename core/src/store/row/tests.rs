use alloc::vec;

use super::Hold::{Free, Held, Lapsed, LeftBy};
use super::State::{Failed, InDoubt, Running, Unreadable, Waiting};
use super::*;
use crate::store::contract::{Found, ItemId, MOST_CRASHES, STEPS_MARK};

const ME: u64 = 1;
const OTHER: u64 = 2;
const TERM: u64 = 5;
const MINE: Hold = Held(ME, TERM);
const NOW: Instant = Instant::from_nanos(100);
const WAIT: Duration = Duration::from_nanos(20);
const LATER: Option<Instant> = Some(Instant::from_nanos(120));
const ADMIT: Update = Update::Admit { keep: true };
const RELEASE: Update = Update::Release { due_in: Duration::ZERO, checkpoint: None };

fn pool(set: impl FnOnce(&mut Attachment)) -> Replica {
    let mut settings = Attachment::new("charges");
    set(&mut settings);
    Replica { number: ME, term: TERM, settings }
}

fn me() -> Replica {
    pool(|_| {})
}

fn row(state: State, hold: Hold) -> Row {
    Row { state, has_payload: true, ..Row::new(hold) }
}

fn retry() -> Update {
    Update::Retry { due_in: WAIT, cause: "why".into() }
}

fn ends() -> [Update; 3] {
    [Update::Fail("why".into()), Update::Doubt("why".into()), Update::Unreadable("why".into())]
}

fn defer(due_in: Option<Duration>) -> Update {
    Update::Defer { checkpoint: vec![2], cause: "why".into(), due_in }
}

fn settle(settlement: Settlement) -> Update {
    Update::Settle { settlement, note: "found".into() }
}

fn resume(has_happened: bool) -> Update {
    settle(Settlement::Resume { checkpoint: vec![2], due_in: WAIT, has_happened })
}

fn decide(resolution: Resolution) -> Decision {
    Decision { addendum: vec![7], ..Decision::new(resolution) }
}

fn apply_with(
    stored: Option<Row>,
    update: &Update,
    pool: &Replica,
    set: impl FnOnce(&mut Write<'_, ()>),
) -> Result<Option<Row>, Answer> {
    let (key, lane) = (Key::from("a"), Key::from("new"));
    let mut it = Write::new(ItemId::default(), update, &key);
    (it.term, it.lane) = (TERM, Some(&lane));
    set(&mut it);
    write(stored, &it, pool, NOW)
}

fn apply(row: Row, update: &Update) -> Result<Option<Row>, Answer> {
    apply_with(Some(row), update, &me(), |_| {})
}

fn after(row: Row, update: &Update) -> Row {
    apply(row, update).unwrap().unwrap()
}

#[test]
fn each_update_moves_a_running_item() {
    let before = Row { due: Some(NOW), checkpoint: Some(vec![1]), ..row(Running, MINE) };
    let moved = |state, hold| Row { state, hold, due: None, ..before.clone() };
    let blamed = |state, hold| Row { cause: Some("why".into()), ..moved(state, hold) };
    let released = Row { released_by: vec![ME], ..moved(Waiting, Free) };
    let [fail, doubt, unreadable] = ends();
    for (update, expected) in [
        (Update::Start, moved(Running, MINE)),
        (Update::Save(vec![2]), Row { checkpoint: Some(vec![2]), ..moved(Running, MINE) }),
        (Update::Rest(vec![2]), Row { checkpoint: Some(vec![2]), ..moved(Waiting, MINE) }),
        (defer(None), Row { checkpoint: Some(vec![2]), ..blamed(InDoubt, MINE) }),
        (
            defer(Some(WAIT)),
            Row { checkpoint: Some(vec![2]), due: LATER, ..blamed(InDoubt, LeftBy(ME)) },
        ),
        (Update::Fence("token".into()), before.clone()),
        (retry(), Row { due: LATER, ..blamed(Waiting, LeftBy(ME)) }),
        (Update::Yield, Row { due: Some(NOW), ..moved(Waiting, LeftBy(ME)) }),
        (RELEASE, released.clone()),
        (
            Update::Release { due_in: WAIT, checkpoint: Some(vec![2]) },
            Row { due: LATER, checkpoint: Some(vec![2]), ..released },
        ),
        (fail, blamed(Failed, Free)),
        (doubt, Row { tried_by: vec![ME], ..blamed(InDoubt, Free) }),
        (unreadable, Row { tried_by: vec![ME], ..blamed(Unreadable, Free) }),
    ] {
        assert_eq!(after(before.clone(), &update), expected, "{update:?}");
    }
    assert_eq!(apply(before, &Update::Complete), Ok(None));
}

#[test]
fn an_item_that_never_started_keeps_its_state() {
    for state in [Waiting, InDoubt, Unreadable] {
        for update in [Update::Yield, RELEASE] {
            assert_eq!(after(row(state, MINE), &update).state, state);
        }
    }
    assert_eq!(after(row(InDoubt, MINE), &Update::Unreadable("why".into())).state, InDoubt);
}

#[test]
fn a_write_needs_its_hold_and_a_late_one_can_only_settle() {
    let [fail, doubt, unreadable] = ends();
    let settling = [Update::Complete, fail, doubt, retry(), RELEASE, defer(Some(WAIT))];
    let others = [
        Update::Start,
        Update::Save(vec![]),
        Update::Rest(vec![]),
        Update::Yield,
        Update::Fence("token".into()),
        settle(Settlement::Done),
        resume(true),
        unreadable,
    ];
    for update in settling.iter().chain(&others) {
        for hold in [Free, LeftBy(ME), Held(OTHER, TERM), Held(ME, 4), Lapsed(ME, 4)] {
            assert_eq!(apply(row(InDoubt, hold), update), Err(Answer::Lost));
        }
        assert_eq!(apply_with(None, update, &me(), |_| {}), Err(Answer::Lost));
        let on_time = apply(row(Running, MINE), update);
        let expected = if settling.contains(update) { on_time } else { Err(Answer::Lost) };
        assert_eq!(apply(row(InDoubt, Lapsed(ME, TERM)), update), expected, "{update:?}");
    }
}

#[test]
fn a_late_deferral_wins_no_hold() {
    assert_eq!(after(row(InDoubt, Lapsed(ME, TERM)), &defer(None)).hold, LeftBy(ME));
}

#[test]
fn only_an_item_in_doubt_is_settled_and_a_running_one_may_be_deferred_too() {
    let cause = Some("why".into());
    let doubted = Row { cause, crashes: 2, tried_by: vec![OTHER], ..row(InDoubt, MINE) };
    let resumed = Row { checkpoint: Some(vec![2]), due: LATER, ..row(Waiting, LeftBy(ME)) };
    assert_eq!(after(doubted.clone(), &resume(false)), resumed);
    assert_eq!(apply(doubted, &settle(Settlement::Done)), Ok(None));
    for state in State::ALL {
        let is_taken = |update| apply(row(state, MINE), &update) != Err(Answer::Lost);
        assert_eq!([settle(Settlement::Done), resume(true)].map(is_taken), [state == InDoubt; 2]);
        assert_eq!(is_taken(defer(None)), matches!(state, Running | InDoubt), "{state:?}");
    }
}

#[test]
fn only_a_waiting_item_with_no_checkpoint_is_withdrawn_whoever_holds_it() {
    for hold in [Free, MINE, LeftBy(OTHER), Held(OTHER, 0)] {
        for state in State::ALL {
            let expected = if state == Waiting { Ok(None) } else { Err(Answer::Lost) };
            assert_eq!(apply(row(state, hold), &Update::Withdraw), expected);
        }
        let begun = Row { checkpoint: Some(vec![]), ..row(Waiting, hold) };
        assert_eq!(apply(begun, &Update::Withdraw), Err(Answer::Lost));
    }
}

#[test]
fn a_settlement_and_a_withdrawal_are_recorded() {
    let note = Text::from("found");
    for (update, expected) in [
        (settle(Settlement::Done), Some((Resolution::Done, Some(&note)))),
        (resume(true), Some((Resolution::Happened, Some(&note)))),
        (resume(false), Some((Resolution::Retry, Some(&note)))),
        (Update::Withdraw, Some((Resolution::Withdraw, None))),
        (Update::Complete, None),
        (defer(None), None),
    ] {
        assert_eq!(resolution(&update), expected, "{update:?}");
    }
}

#[test]
fn an_item_that_is_sent_for_later_is_never_kept() {
    let sent = apply_with(None, &ADMIT, &me(), |it| (it.payload, it.delay) = (Some(&()), WAIT));
    let mut sent = sent.unwrap().unwrap();
    assert_eq!(sent.admit(&me(), true, 0), Ok(Answer::Left));
    assert_eq!(sent, Row { due: LATER, ..row(Waiting, LeftBy(ME)) });
}

#[test]
fn an_item_is_restored_until_it_starts_gets_a_checkpoint_or_is_resolved() {
    let restored = || Row { is_restored: true, ..row(InDoubt, MINE) };
    assert!(restored().offer(&me(), ItemId::default(), "a".into(), ()).is_restored);
    let [_, doubt, unreadable] = ends();
    for update in [Update::Yield, RELEASE, doubt, unreadable] {
        assert!(after(restored(), &update).is_restored, "{update:?}");
    }
    for update in [Update::Start, defer(None), resume(false)] {
        assert!(!after(restored(), &update).is_restored, "{update:?}");
    }
    assert!(!restored().resolve(&decide(Resolution::Retry)).unwrap().is_restored);
}

#[test]
fn a_lookup_gives_only_the_cause_and_the_progress_that_still_matter() {
    let id = ItemId::default();
    for state in State::ALL {
        let (cause, checkpoint) = (Some(Text::from("why")), Some(vec![1]));
        let row = Row { cause: cause.clone(), checkpoint: checkpoint.clone(), ..row(state, Free) };
        let cause = cause.filter(|_| matches!(state, Failed | InDoubt));
        let checkpoint = checkpoint.filter(|_| state == InDoubt);
        assert_eq!(row.found(id), Found::Item { id, state, cause, checkpoint });
    }
}

#[test]
fn a_pool_that_settles_is_open_to_doubt_however_many_crashes_it_took() {
    let settles = pool(|it| it.settles = true);
    let doubted = || Row { crashes: MOST_CRASHES, ..row(InDoubt, Free) };
    for (row, is_open) in [
        (doubted(), true),
        (Row { state: Failed, ..doubted() }, false),
        (Row { has_payload: false, ..doubted() }, false),
        (Row { tried_by: vec![ME], ..doubted() }, false),
        (Row { released_by: vec![ME], ..doubted() }, false),
    ] {
        assert_eq!(row.is_open_to(&settles), is_open, "{row:?}");
    }
}

#[test]
fn a_crash_is_told_once_and_only_while_its_item_is_in_doubt() {
    let (mut crashed, mut bare) =
        (row(Running, MINE), Row { has_payload: false, ..row(Running, MINE) });
    crashed.orphan("run 1");
    bare.orphan("run 1");
    assert_eq!([crashed.is_untold, bare.is_untold], [true, false]);
    assert!(!after(crashed.clone(), &retry()).is_untold);
    let told = crashed.tell(ItemId::default(), "a".into(), ());
    assert_eq!((told.doubt, told.crashes), (crashed.cause.clone(), 1));
    assert_eq!((crashed.is_untold, crashed.is_held()), (false, false));
    let retried = Row { cause: Some("why".into()), ..row(Waiting, Free) };
    assert_eq!(retried.describe(ItemId::default(), "a".into(), ()).doubt, None);
}

#[test]
fn a_pool_may_put_in_doubt_a_waiting_item_that_it_released() {
    let [fail, doubt, _] = ends();
    let released = |state, by| Row { released_by: vec![by], ..row(state, Free) };
    assert_eq!(after(released(Waiting, ME), &doubt).state, InDoubt);
    for (row, update) in [
        (released(Waiting, ME), &fail),
        (released(Waiting, OTHER), &doubt),
        (released(Failed, ME), &doubt),
    ] {
        assert_eq!(apply(row, update), Err(Answer::Lost));
    }
}

#[test]
fn a_new_item_is_added_and_cannot_wait_without_its_payload() {
    let add = |update: &Update, payload| {
        apply_with(None, update, &me(), |it| (it.is_new, it.payload) = (true, payload))
    };
    assert_eq!(add(&Update::Start, Some(&())), Ok(Some(row(Running, MINE))));
    assert_eq!(add(&Update::Complete, None), Ok(None));
    assert!(!add(&Update::Start, None).unwrap().unwrap().has_payload);
    for update in [ADMIT, retry(), RELEASE, Update::Yield] {
        assert!(matches!(add(&update, None), Err(Answer::Refused(_))), "{update:?}");
    }
    let admit = |stored| apply_with(stored, &ADMIT, &me(), |it| it.payload = Some(&()));
    assert_eq!(admit(None), Ok(Some(row(Waiting, LeftBy(ME)))));
    assert_eq!(admit(Some(row(Waiting, MINE))), Err(Answer::Refused("its id is in use".into())));
    let again = apply_with(Some(row(Running, MINE)), &RELEASE, &me(), |it| it.payload = Some(&()));
    assert!(again.unwrap().unwrap().has_payload);
}

#[test]
fn a_write_brings_its_retries_and_only_a_pool_with_lanes_labels() {
    let before = Row { retries: 1, lane: Some("old".into()), ..row(Waiting, MINE) };
    let see = |update: &Update, has_lanes| {
        let pool = pool(|it| it.has_lanes = has_lanes);
        let row = apply_with(Some(before.clone()), update, &pool, |it| it.retries = 2);
        let row = row.unwrap().unwrap();
        (row.retries, row.lane.unwrap(), row.is_labelled)
    };
    assert_eq!(see(&Update::Start, false), (2, "old".into(), false));
    assert_eq!(see(&Update::Yield, true), (1, "new".into(), true));
}

#[test]
fn a_turn_is_forgotten_by_a_wait_or_a_crash_and_a_release_is_not() {
    let before = Row { tried_by: vec![OTHER], released_by: vec![3], ..row(Running, MINE) };
    let mut crashed = before.clone();
    crashed.orphan("run 1");
    for row in [after(before.clone(), &retry()), crashed] {
        assert_eq!((row.tried_by, row.released_by), (vec![], vec![3]));
    }
    assert_eq!(after(before, &Update::Doubt("why".into())).tried_by, [OTHER, ME]);
}

#[test]
fn what_each_state_is_open_to_and_what_it_blocks() {
    let idempotent = pool(|it| it.idempotent = true);
    for (state, expected) in [
        (Waiting, [true, true, true, true, true]),
        (Running, [false, false, true, true, false]),
        (Failed, [false, false, false, false, false]),
        (InDoubt, [false, true, false, true, false]),
        (Unreadable, [true, true, true, true, false]),
    ] {
        let it = row(state, Free);
        let (open, replayed) = (it.is_open_to(&me()), it.is_open_to(&idempotent));
        let (blocks, holds) = (it.blocks_its_lane(false), it.blocks_its_lane(true));
        assert_eq!([open, replayed, blocks, holds, it.needs_lane()], expected, "{state:?}");
    }
    assert!(!Row { is_labelled: true, ..row(Waiting, Free) }.needs_lane());
    let doubted = || row(InDoubt, Lapsed(OTHER, 0));
    for (row, is_open) in [
        (Row { crashes: MOST_CRASHES - 1, ..doubted() }, true),
        (Row { crashes: MOST_CRASHES, ..doubted() }, false),
        (Row { has_payload: false, ..doubted() }, false),
        (Row { hold: Held(OTHER, 0), ..doubted() }, false),
        (Row { tried_by: vec![OTHER], released_by: vec![OTHER], ..doubted() }, true),
        (Row { tried_by: vec![ME], ..doubted() }, false),
        (Row { released_by: vec![ME], ..doubted() }, false),
    ] {
        assert_eq!(row.is_open_to(&idempotent), is_open, "{row:?}");
    }
}

#[test]
fn an_item_is_due_at_its_time() {
    let due_in = |due| Row { due, ..row(Waiting, Free) }.due_in(NOW);
    let expected = [Duration::ZERO, Duration::ZERO, WAIT];
    assert_eq!([None, Some(Instant::ZERO), LATER].map(due_in), expected);
}

#[test]
fn an_item_is_taken_unless_the_pool_holds_it_or_it_is_as_left() {
    let holds = [MINE, LeftBy(ME), Free, LeftBy(OTHER), Held(OTHER, TERM), Lapsed(ME, TERM)];
    let taken = holds.map(|hold| row(Waiting, hold).is_taken_from(&me()));
    assert_eq!(taken, [false, false, true, true, true, true]);
}

#[test]
fn an_admission_is_kept_or_left_or_finds_the_store_full() {
    let admit = |checkpoint, is_kept, waiting| {
        let mut row = Row { checkpoint, ..row(Waiting, LeftBy(ME)) };
        (row.admit(&pool(|it| it.backlog_limit = 3), is_kept, waiting), row.hold)
    };
    assert_eq!(admit(None, true, 3), (Ok(Answer::Stored), MINE));
    assert_eq!(admit(Some(vec![1]), true, 0), (Ok(Answer::Resumes(vec![1])), MINE));
    assert_eq!(admit(Some(vec![1]), false, 2), (Ok(Answer::Left), LeftBy(ME)));
    assert_eq!([3, 4].map(|n| admit(None, false, n).0), [Err(Answer::Full), Err(Answer::Full)]);
}

#[test]
fn an_offer_takes_the_hold_and_tells_what_is_stored() {
    let offer = |mut row: Row, has_lanes| {
        let pool = pool(|it| it.has_lanes = has_lanes);
        let offered = row.offer(&pool, ItemId::default(), "a".into(), ());
        assert_eq!(row.hold, MINE);
        offered
    };
    let (lane, checkpoint) = (Some(Key::from("x")), Some(vec![1]));
    let full = Row { retries: 2, crashes: 3, is_labelled: true, ..row(Waiting, LeftBy(ME)) };
    let it = offer(Row { lane: lane.clone(), checkpoint: checkpoint.clone(), ..full }, true);
    assert_eq!((it.lane, it.checkpoint, it.retries, it.crashes), (lane, checkpoint, 2, 3));
    assert_eq!((it.was_left_here, it.needs_lane), (true, false));
    for has_lanes in [false, true] {
        let it = offer(row(Waiting, LeftBy(OTHER)), has_lanes);
        assert_eq!((it.was_left_here, it.needs_lane), (false, has_lanes));
    }
}

#[test]
fn a_death_puts_only_a_running_item_in_doubt() {
    let orphan = |mut row: Row| {
        row.orphan("run 1");
        row
    };
    for state in [Waiting, InDoubt, Unreadable] {
        assert_eq!(orphan(row(state, MINE)), row(state, Free));
    }
    for (crashes, cause) in [
        (3, "run 1 ended with no record of its finish"),
        (4, "4 processes died while running it, the last being run 1, so it is not replayed"),
    ] {
        let expected = Row {
            crashes,
            cause: Some(cause.into()),
            is_untold: true,
            ..row(InDoubt, Lapsed(ME, TERM))
        };
        assert_eq!(orphan(Row { crashes: crashes - 1, ..row(Running, MINE) }), expected);
    }
}

#[test]
fn an_operator_resolves_what_has_ended() {
    for state in State::ALL {
        let has_ended = !matches!(state, Waiting | Running);
        let fits = |row: Row| Resolution::ALL.map(|it| row.can_be_resolved(&decide(it)));
        let with =
            |checkpoint: &[u8]| Row { checkpoint: Some(checkpoint.into()), ..row(state, Free) };
        let expected = [has_ended, has_ended, has_ended, false, state == Waiting];
        assert_eq!(fits(row(state, Free)), expected);
        assert_eq!(fits(with(b"page 3")), [has_ended, has_ended, has_ended, false, false]);
        let expected = [has_ended, has_ended, has_ended, state == InDoubt, false];
        assert_eq!(fits(with(STEPS_MARK)), expected);
        let bare = Row { has_payload: false, ..with(STEPS_MARK) };
        assert_eq!(fits(bare), [has_ended, false, has_ended, false, false]);
        assert!(!with(STEPS_MARK).can_be_resolved(&Decision::new(Resolution::Happened)));
    }
    let (lane, checkpoint) = (Some("x".into()), Some(vec![1]));
    let fresh = Row { lane, is_labelled: true, checkpoint, ..row(Waiting, Free) };
    let worn = Row {
        state: InDoubt,
        hold: Lapsed(ME, TERM),
        due: LATER,
        cause: Some("why".into()),
        retries: 1,
        crashes: 1,
        released_by: vec![ME],
        tried_by: vec![ME],
        is_untold: true,
        ..fresh.clone()
    };
    for (state, appended) in [(InDoubt, &[7][..]), (Failed, &[])] {
        let with_steps = Row { checkpoint: Some(STEPS_MARK.into()), ..row(state, Free) };
        let resolved = with_steps.resolve(&decide(Resolution::Retry)).unwrap();
        assert_eq!(resolved.checkpoint, Some([STEPS_MARK, appended].concat()));
    }
    let expected = [None, Some(fresh.clone()), None, Some(fresh), None];
    assert_eq!(Resolution::ALL.map(|it| worn.clone().resolve(&decide(it))), expected);
    assert_eq!(row(InDoubt, MINE).resolve(&decide(Resolution::Retry)), Some(row(Waiting, MINE)));
}

#[test]
fn a_repeat_is_answered_by_what_its_key_has() {
    let (duplicate, conflict) = (Err(Answer::Duplicate), Err(Answer::Conflict));
    let begun = |state, byte| Row { checkpoint: Some(vec![byte]), ..row(state, Free) };
    let compares = pool(|it| it.compares_items = true);
    for (row, same, different) in [
        (None, &duplicate, &conflict),
        (Some(row(Waiting, Free)), &duplicate, &conflict),
        (Some(row(Running, MINE)), &duplicate, &conflict),
        (Some(row(InDoubt, Free)), &duplicate, &conflict),
        (Some(row(Unreadable, MINE)), &Ok(None), &Ok(None)),
        (Some(begun(Unreadable, 1)), &duplicate, &conflict),
        (Some(row(Unreadable, Free)), &Ok(None), &Ok(None)),
        (Some(row(Failed, Free)), &Ok(None), &Ok(None)),
        (Some(begun(Failed, 1)), &Ok(Some(vec![1])), &conflict),
    ] {
        let answer = |is_same, pool| repeat(&[Earlier { row: row.as_ref(), is_same }], pool);
        let answers = [answer(true, &compares), answer(false, &me()), answer(false, &compares)];
        assert_eq!(answers.each_ref(), [same, same, different], "{row:?}");
    }
    let rows = [begun(Failed, 1), begun(Failed, 2), row(Failed, Free)];
    let earlier = rows.each_ref().map(|row| Earlier { row: Some(row), is_same: true });
    assert_eq!(repeat(&earlier, &compares), Ok(Some(vec![2])));
    assert_eq!(repeat(&[], &compares), Ok(None));
}
