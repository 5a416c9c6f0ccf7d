//! The suite for the pool that lives in a `static`.
//!
//! Its API is not that of the pool with a heap, so each case of [`CASES`](crate::CASES) that can
//! apply is written again here, under the same name. [`why_not`] answers for each of the others.
//! The pool needs no allocator, but the suite does.
//!
//! On a host, write `conformance!(fixed module: Harness)`. On firmware, go through [`CASES`].

use alloc::boxed::Box;

use crate::cases::clock;
use crate::clock::duties;
use crate::{Case, Need};

/// Like `with_cases`, for the fixed pool.
#[doc(hidden)]
#[macro_export]
macro_rules! with_fixed_cases {
    ($then:path, $($first:tt)*) => {
        $then! {
            $($first)*
            duties on bare_clock {
                the_clock_never_goes_backwards,
                a_sleep_never_ends_early,
                polling_a_sleep_does_not_hasten_it,
                a_sleep_into_the_past_ends,
                a_very_long_sleep_does_not_overflow,
                dropping_one_sleep_leaves_the_others,
                a_dropped_sleep_frees_its_timer,
            }
            clock on real_time {
                clones_of_the_clock_share_one_epoch,
                many_tasks_can_sleep_at_once,
                a_deadline_wakes_the_task_that_polled_it_last,
            }
            runtime on real_time {
                another_thread_can_send_and_trigger [Threads],
                an_idle_service_does_not_wait_for_a_real_timer,
                a_real_timer_enforces_the_work_deadline,
                handlers_and_sinks_may_borrow_and_fail_with_any_error,
            }
            senders on virtual_time {
                a_send_that_races_the_close_is_refused_or_counted_once,
                parked_senders_wake_with_their_own_items,
                a_dropped_send_is_not_counted_and_wakes_the_next,
                nothing_is_refused_during_the_readiness_delay,
                senders_that_stopped_waiting_do_not_keep_others_out,
                the_queues_length_and_the_refusals_can_be_read,
            }
            workers on virtual_time {
                a_close_between_the_flag_check_and_the_wait_is_seen,
                a_worker_that_stops_waiting_passes_its_wake_up_on,
                when_every_worker_dies_the_queue_goes_to_the_policy,
                nobody_waits_for_loops_that_returned_or_panicked [Unwinding],
                a_dropped_claim_leaves_its_item_in_doubt,
                one_item_fails_and_another_is_stuck_during_the_drain,
                a_stuck_item_that_ends_before_the_seal_is_completed,
                a_stuck_item_in_an_idempotent_pool_leaves_the_stop_clean,
                an_idempotent_item_that_nothing_will_replay_leaves_the_stop_in_doubt,
                a_worker_that_finishes_after_the_report_changes_nothing,
                a_failure_before_the_trigger_leaves_the_stop_clean,
                workers_that_are_never_used_are_not_waited_for,
            }
            policies on virtual_time {
                without_a_drain_no_queued_item_starts,
                a_drain_with_time_completes_every_item,
                a_drain_without_time_leaves_the_rest_to_the_policy,
                abandoned_items_are_logged_by_key_with_the_reason,
                leftovers_do_not_wait_for_a_stuck_worker,
                a_sink_that_errs_leaves_its_item_unrecorded,
                a_sink_that_hangs_leaves_its_items_unrecorded_on_time,
                an_item_handed_back_is_not_a_failure,
                a_process_that_wakes_late_records_before_it_cleans_up,
                a_store_time_ends_the_drain_in_time_to_store_the_rest,
                a_brown_out_stores_the_queue_at_once_whatever_the_policy,
                failed_items_are_named_and_leave_room_for_those_that_are_lost,
                a_full_report_still_names_all_that_was_running,
            }
            verdicts on virtual_time {
                an_error_that_may_have_had_its_effect_is_in_doubt,
                a_pool_can_take_all_of_its_errors_as_doubt,
                an_interrupted_item_goes_to_any_policy,
                an_interrupted_item_keeps_its_place_before_a_lone_workers_queue,
            }
            deadlines on virtual_time {
                an_item_starts_only_if_it_fits,
                a_learned_estimate_ends_the_drain_before_the_deadline,
                one_outlier_does_not_end_a_drain,
                the_deadline_holds_when_handlers_never_yield,
                a_job_knows_the_time_left,
                a_grace_of_zero_ends_at_once_with_every_item_named,
                the_longest_grace_means_no_deadline,
                a_clock_near_its_maximum_does_not_wrap,
                a_short_budget_gives_up_the_delay_then_the_drain,
            }
            sequence on virtual_time {
                an_idle_service_is_never_polled_and_stops_at_once,
                a_handler_can_trigger_shutdown,
                racing_triggers_give_one_sequence,
                a_later_trigger_only_moves_the_deadline_earlier,
                a_trigger_before_any_worker_starts_loses_nothing,
                what_is_registered_after_the_trigger_starts_out_stopping,
                each_run_has_a_ledger_of_its_own_and_the_same_workers,
                a_dropped_run_is_taken_up_by_the_next,
            }
        }
    };
}

mod deadlines;
mod jobs;
mod policies;
mod reasons;
mod runtime;
mod senders;
mod sequence;
mod verdicts;
mod workers;

pub use reasons::why_not;

with_fixed_cases!(
    declare_cases,
    /// The cases that apply to the fixed pool, and those for what only it does.
);
