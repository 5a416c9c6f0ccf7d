//! Replicas on PostgreSQL, reached directly and through PgBouncer in transaction mode.

macro_rules! expect {
    ($found:expr, $expected:expr) => {
        match (&$found, &$expected) {
            (found, expected) => anyhow::ensure!(
                *found == *expected,
                "{}:{}: found {found:?}, not {expected:?}",
                file!(),
                line!()
            ),
        }
    };
}

macro_rules! checks {
    ($($file:ident::$name:ident,)*) => { &[$((stringify!($name), $file::$name)),*] };
}

mod backlogs;
mod comparison;
mod delays;
mod enqueueing;
mod failovers;
mod fleet;
mod host;
mod installation;
mod keys;
mod migration;
mod operator;
mod outages;
mod replica;
mod scenarios;
mod schedule;
mod server;
mod settings;
mod setup;
mod sharing;
mod shop;
mod silence;
mod stage;
mod stops;
mod suite;
mod tls;
mod upkeep;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::subfolder;
pub(crate) use host::PGBOUNCER;
pub(crate) use installation::VERSIONS;
use installation::{Installation, Purpose};
use schedule::{Kind, Task};
use server::{Database, Route, Server};

/// Tells another program where its database is.
const URL_VARIABLE: &str = "WINDDOWN_TEST_POSTGRES";

type Check = (&'static str, fn(&Database) -> Result<()>);
type ServerCheck = (&'static str, fn(&mut Server) -> Result<()>);

/// These and the random faults run on the newest version too, even without `--long`.
const FAILOVERS: &[ServerCheck] = checks![
    failovers::nothing_is_acted_on_before_a_synchronous_standby_has_it,
    failovers::replicas_wait_for_a_standby_together,
    failovers::no_lease_ends_in_an_outage_that_ends_by_promotion,
    failovers::no_lease_ends_in_an_outage_that_ends_by_crash_recovery,
    failovers::a_replica_writes_again_what_an_asynchronous_standby_missed,
    failovers::replicas_work_on_after_a_restore_from_a_dump,
];

const ON_A_SERVER_OF_THEIR_OWN: &[ServerCheck] = checks![
    stops::a_short_stop_uses_a_database_that_has_just_come_back,
    stops::a_short_stop_replaces_a_dead_connection,
    stops::leftovers_and_sends_fit_a_statement_timeout_of_100_ms,
    delays::calls_do_not_pile_up_behind_a_locked_table,
    delays::an_item_may_take_longer_than_the_lease_to_cross_a_slow_link,
    outages::a_crash_loses_no_commit_whatever_the_servers_default,
    outages::an_outage_longer_than_the_lease_costs_only_time,
];

const ON_BOTH_ROUTES: &[Check] = checks![
    setup::replicas_start_together_on_an_empty_database,
    setup::a_role_that_may_not_create_tables_is_enough,
    setup::a_newer_schema_is_refused_by_name,
    setup::no_error_shows_a_password,
    tls::a_remote_host_gets_no_password_until_it_is_verified,
    migration::an_older_schema_is_upgraded_with_every_item,
    migration::replicas_of_the_last_release_work_on_through_an_upgrade,
    migration::the_last_release_keeps_its_retries_and_takes_back_what_it_released,
    migration::a_role_that_may_not_upgrade_is_told_what_to_run,
    keys::a_known_key_with_a_different_item_is_a_conflict,
    keys::a_new_delivery_goes_on_from_a_failed_items_checkpoint,
    keys::a_pool_without_keys_remembers_none,
    keys::a_key_is_forgotten_only_when_old_and_behind_a_million,
    keys::a_retention_that_is_set_is_obeyed,
    settings::a_visitor_does_not_shorten_a_fleets_retention,
    settings::lanes_are_held_while_any_live_replica_asks,
    settings::a_send_has_its_own_limit_and_enqueue_the_largest,
    settings::any_replica_admits_enqueued_items_as_the_safest_would,
    enqueueing::an_enqueued_item_under_anothers_key_is_kept_as_failed,
    enqueueing::an_item_for_a_misspelt_pool_can_be_discarded,
    enqueueing::an_order_sent_and_enqueued_under_a_text_key_runs_once,
    enqueueing::a_worker_that_drops_its_pool_runs_what_is_enqueued,
    enqueueing::a_send_goes_behind_all_that_was_enqueued_in_its_lane,
    sharing::racing_replicas_admit_each_key_once,
    sharing::an_item_is_enqueued_only_if_its_transaction_commits,
    sharing::a_full_backlog_refuses_sends_and_takes_leftovers,
    sharing::a_request_that_arrives_late_changes_nothing,
    sharing::a_forgotten_replica_joins_again_in_a_new_term,
    sharing::tables_stop_growing_under_steady_load,
    outages::a_hung_connection_is_given_up_and_replaced,
    outages::a_call_that_is_given_up_is_cancelled_on_the_server,
    operator::the_inspector_shows_and_resolves_each_state,
    operator::why_an_item_was_unreadable_does_not_outlast_that_state,
    operator::a_replica_is_told_of_the_oldest_items_in_doubt,
    operator::a_listing_can_be_broken_off,
    operator::the_command_works_on_a_url,
];

const DIRECT_ONLY: &[Check] = checks![
    setup::connecting_works_inside_a_tokio_runtime,
    setup::a_chain_of_errors_gives_its_cause_once,
    migration::an_open_transaction_stops_an_upgrade_and_no_replica,
    backlogs::a_request_reads_no_blocked_lane_and_no_backlog,
    backlogs::a_million_behind_a_stuck_lane_cost_other_lanes_nothing,
    backlogs::a_million_waiting_retries_cost_other_items_nothing,
    enqueueing::a_closing_replica_takes_only_what_was_enqueued_before,
    sharing::idle_replicas_rest_beside_an_item_that_they_released,
    sharing::a_frozen_replicas_lane_moves_on_only_by_a_replay,
    sharing::only_an_item_in_a_lane_must_be_stored_first,
    sharing::only_an_idle_replica_is_notified,
    silence::an_item_whose_start_went_unanswered_is_not_reported_as_running,
    silence::a_send_that_went_unanswered_runs_once,
    outages::a_replica_that_reads_no_reply_holds_no_lock,
    stops::large_leftovers_go_in_several_requests,
];

const LONG: &[Check] = checks![stops::leftovers_of_280_mb_are_all_recorded,];

#[derive(clap::Args)]
pub(crate) struct Choices {
    /// How many faults to inflict on the replicas, on each route
    #[arg(long, value_name = "N")]
    faults: usize,
    /// Chooses those faults, and the random requests
    #[arg(long, value_name = "N")]
    seed: u64,
    /// The folder with PostgreSQL's programs, in place of Debian's. Root runs them as `postgres`
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    /// The same for a second version, which gets the store suite, failovers and random faults
    #[arg(long, value_name = "DIR")]
    newest: Option<PathBuf>,
    /// Use only this route to PostgreSQL
    #[arg(long)]
    route: Option<Route>,
    /// Run every check on the second version too, and those that take long
    #[arg(long)]
    long: bool,
}

pub(crate) fn run(folder: &Path, only: &str, args: &Choices) -> Result<()> {
    let prepare = |programs, name| {
        Installation::prepare(programs, &subfolder(folder, name)?, Purpose::Checks)
    };
    let first = prepare(args.programs.as_deref(), "first")?;
    let newest = args.newest.as_deref().map(|it| prepare(Some(it), "newest")).transpose()?;
    let mut tasks = Vec::new();
    for installation in [&first].into_iter().chain(&newest) {
        Plan { tasks: &mut tasks, installation, args }.add_essentials();
    }
    for installation in [&first].into_iter().chain(newest.as_ref().filter(|_| args.long)) {
        Plan { tasks: &mut tasks, installation, args }.add_the_rest();
    }
    tasks.retain(|task| task.name.contains(only) && args.route.is_none_or(|it| it == task.route));
    schedule::run(tasks, folder)
}

/// Lists the checks of one version.
struct Plan<'a, 'b> {
    tasks: &'b mut Vec<Task<'a>>,
    installation: &'a Installation,
    args: &'a Choices,
}

impl<'a> Plan<'a, '_> {
    fn add_essentials(&mut self) {
        self.add_suite_and_faults(Route::Direct);
        for &(name, body) in FAILOVERS {
            self.add(Kind::Disruptive, Route::Direct, name, body);
        }
    }

    fn add_the_rest(&mut self) {
        let (direct, seed) = (Route::Direct, self.args.seed);
        self.add_suite_and_faults(Route::PgBouncer);
        for &(name, body) in ON_A_SERVER_OF_THEIR_OWN {
            self.add(Kind::Disruptive, direct, name, body);
        }
        for &(name, body) in tls::CHECKS {
            self.add(Kind::Disruptive, direct, name, move |server| {
                body(&server.new_database(direct)?, &server.folder)
            });
        }
        let long = if self.args.long { LONG } else { &[] };
        for &(name, body) in
            [long, DIRECT_ONLY, upkeep::CHECKS, upkeep::ON_BOTH_ROUTES, ON_BOTH_ROUTES]
                .into_iter()
                .flatten()
        {
            self.add_orderly(direct, name, move |database| body(&database));
        }
        self.add_orderly(direct, "random_requests_get_memorys_answers", move |database| {
            comparison::random_requests_get_memorys_answers(&database, seed)
        });
        for &(name, body) in ON_BOTH_ROUTES.iter().chain(upkeep::ON_BOTH_ROUTES) {
            self.add_orderly(Route::PgBouncer, name, move |database| body(&database));
        }
        for &(name, scenario) in scenarios::ALONE {
            self.add_orderly(direct, &format!("on_every_store_{name}"), move |database| {
                scenarios::compare(database, scenario)
            });
        }
        for &(name, scenario) in scenarios::IN_A_FLEET {
            self.add_orderly(direct, &format!("on_every_shared_store_{name}"), move |database| {
                scenarios::run_shared(database, scenario)
            });
        }
    }

    fn add_suite_and_faults(&mut self, route: Route) {
        let Choices { faults, seed, .. } = *self.args;
        self.add_orderly(route, "the_store_suite_passes", |database| {
            suite::the_store_suite_passes(&database)
        });
        self.add(Kind::Disruptive, route, "random_faults_lose_and_repeat_nothing", move |server| {
            let version = server.installation.version.clone();
            println!("    on {version}: {}", fleet::run(server, route, faults, seed)?);
            Ok(())
        });
    }

    fn add_orderly(
        &mut self,
        route: Route,
        name: &str,
        body: impl Fn(Database) -> Result<()> + Send + 'a,
    ) {
        self.add(Kind::Orderly, route, name, move |server| body(server.new_database(route)?));
    }

    fn add(
        &mut self,
        kind: Kind,
        route: Route,
        name: &str,
        body: impl Fn(&mut Server) -> Result<()> + Send + 'a,
    ) {
        let (name, installation, body) = (name.into(), self.installation, Box::new(body));
        self.tasks.push(Task { name, kind, route, installation, body });
    }
}

/// Starts a server, and gives `body` the URL of a database in it.
pub(crate) fn with_database(folder: &Path, body: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let server = start_debians(folder, Purpose::Checks)?;
    body(&server.new_database(Route::Direct)?.url())
}

/// Starts a server with its default settings, for as long as `command` runs.
pub(crate) fn host(folder: &Path, command: &mut Command) -> Result<()> {
    let server = start_debians(folder, Purpose::Measuring)?;
    let status = command.env(URL_VARIABLE, server.new_database(Route::Direct)?.url()).status()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

fn start_debians(folder: &Path, purpose: Purpose) -> Result<Server> {
    Server::start(&Installation::prepare(None, folder, purpose)?, &folder.join("server"))
}
