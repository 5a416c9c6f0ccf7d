//! What the store does to keep its leases, its requests and its tables in order.

mod costs;
mod histories;
mod later;
mod leases;
mod refusals;
mod transactions;

use super::Check;

/// Each gets a database on the direct route.
pub(super) const CHECKS: &[Check] = checks![
    costs::items_that_are_set_aside_cost_the_same_however_many_there_are,
    costs::deferred_doubts_cost_the_same_however_many_there_are,
    costs::items_cost_the_same_however_long_a_transaction_stays_open,
    costs::an_item_enqueued_early_and_committed_late_is_not_passed_over,
    costs::only_as_many_replicas_are_woken_as_there_is_work_for,
    costs::twenty_replicas_make_no_more_requests_for_an_item_than_two,
    histories::an_ending_outlasts_lost_commits_whoever_reconnects_first,
    histories::items_that_are_written_again_keep_their_progress_and_their_order,
    histories::a_key_sent_again_after_lost_commits_runs_once,
    histories::enqueued_items_run_once_after_lost_commits,
    histories::an_ending_that_nobody_remembers_leaves_its_item_in_doubt,
    histories::a_replica_that_joined_in_the_lost_commits_keeps_its_items,
    histories::findings_withdrawals_and_delays_outlast_lost_commits,
    histories::an_item_goes_back_to_a_step_only_if_its_transaction_was_undone,
    histories::a_step_whose_transaction_was_undone_runs_again,
    leases::a_newcomer_ends_no_lease_for_an_outage,
    leases::replicas_that_come_and_go_end_a_dead_ones_lease_between_them,
    leases::resolving_another_item_ends_no_lease,
    leases::a_replica_that_waits_for_a_locked_table_keeps_its_items,
    leases::a_replica_whose_requests_keep_failing_lets_its_items_go,
    refusals::what_could_never_be_stored_is_an_error_when_the_pool_is_built,
    refusals::the_manuals_grants_are_enough_and_outlast_an_upgrade,
    refusals::a_refusal_names_the_database_and_gains_no_escapes,
    refusals::an_old_server_is_told_which_version_is_needed,
    refusals::a_refusal_after_a_lost_reply_is_still_a_refusal,
    refusals::a_request_that_has_committed_is_never_refused,
    refusals::an_item_that_can_never_be_written_in_time_is_refused_alone,
];

/// Each is run through PgBouncer too.
pub(super) const ON_BOTH_ROUTES: &[Check] = checks![
    transactions::a_step_completes_only_if_its_transaction_commits,
    transactions::an_open_transaction_holds_up_no_replica,
    transactions::a_call_that_is_late_or_malformed_is_told_why,
    transactions::an_old_snapshot_does_not_get_past_a_fence,
    transactions::a_commit_is_kept_until_its_item_has_been_gone_for_a_day,
    transactions::the_manuals_grants_are_enough_to_complete_a_step,
    later::an_enqueued_item_waits_until_its_time,
    later::an_enqueued_item_has_one_id_that_no_other_gets,
    later::callers_of_the_last_releases_enqueue_keep_their_grants,
];
