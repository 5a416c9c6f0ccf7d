//! The service from outside: real connections and real signals, on each runtime.

#![cfg(unix)]

mod client;
#[path = "../../examples/demo/kill.rs"]
mod kill;
mod service;

use std::path::Path;
use std::thread;

use anyhow::Result;
use serde_json::json;
use winddown_conformance::process::{Diagnosis, Signal};
use winddown_std::Status;

use client::{Client, post};
use service::{Service, deliver, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_webhooks");
const PROBE: &str = "GET /readyz HTTP/1.1\r\nHost: test\r\n\r\n";

fn on_each_runtime(flags: &str, test: impl Fn(Service) -> Result<()> + Sync) {
    let run = |runtime| test(Service::new(Path::new(BINARY), runtime, flags)?);
    thread::scope(|scope| {
        for runtime in ["tokio", "smol", "threads"] {
            let named = thread::Builder::new().name(runtime.into());
            named.spawn_scoped(scope, move || run(runtime).unwrap()).unwrap();
        }
    });
}

#[test]
fn the_demo_charges_each_order_once_and_says_what_the_readme_shows() {
    on_each_runtime(kill::FLAGS, |service| {
        let mut story = Vec::new();
        kill::tell(service, &mut story)?;
        let story = String::from_utf8(story)?;
        assert!(include_str!("../../../../README.md").contains(&story), "{story}");
        Ok(())
    });
}

#[test]
fn it_is_ready_once_announced_and_an_idle_connection_does_not_hold_the_exit() {
    on_each_runtime("", |mut service| {
        let (running, address) = service.start()?;
        let mut client = Client::connect(address)?;
        assert_eq!(client.ask(PROBE)?, 200);
        let stopped = running.stop()?;
        assert_eq!(stopped.assert_status(Status::Clean).pools[0].ledger.accepted, 0);
        assert_eq!(stopped.stdout, [format!("listening on {address}")]);
        Ok(())
    });
}

#[test]
fn deliveries_are_accepted_after_readiness_fails_for_as_long_as_the_delay() {
    on_each_runtime("--readiness-delay 5m", |mut service| {
        let (mut running, address) = service.start()?;
        running.signal(Signal::Term)?;
        eventually("a 503", || Ok(Client::connect(address)?.ask(PROBE)? == 503))?;
        deliver(&mut Client::connect(address)?, json!({"id": "late", "ms": 0}))?;
        service.await_logged("written", 1)
    });
}

#[test]
fn idle_and_half_sent_requests_do_not_hold_the_drain() {
    on_each_runtime("--workers 1", |mut service| {
        let (mut running, address) = service.start()?;
        let request = post(json!({"id": "half"}));
        let mut held = Vec::new();
        for cut in [0, 30, request.len() - 3] {
            let mut client = Client::connect(address)?;
            client.send(&request[..cut])?;
            held.push(client);
        }
        let mut client = Client::connect(address)?;
        (0..10).try_for_each(|n| deliver(&mut client, json!({"id": format!("wh_{n}")})))?;

        running.signal(Signal::Term)?;
        service.await_logged("written", 10)?;
        drop(held);
        let ledger = running.wait()?.assert_status(Status::Clean).pools[0].ledger;
        assert_eq!((ledger.accepted, ledger.completed), (10, 10));
        Ok(())
    });
}

#[test]
fn a_hundred_requests_wait_for_room_at_once_and_each_is_answered() {
    on_each_runtime("--workers 1 --capacity 1", |mut service| {
        let (mut running, address) = service.start()?;
        let mut client = Client::connect(address)?;
        deliver(&mut client, json!({"id": "running", "fault": "hang"}))?;
        deliver(&mut client, json!({"id": "queued"}))?;

        let mut blocked = Vec::new();
        for n in 0..100 {
            // The interim answer shows that the service has taken the request up.
            let request = post(json!({"id": format!("blocked_{n}")}));
            let request = request.replace("Host:", "Expect: 100-continue\r\nHost:");
            let mut client = Client::connect(address)?;
            assert_eq!(client.ask(&request)?, 100);
            blocked.push(client);
        }
        assert_eq!(client.ask(PROBE)?, 200);

        running.signal(Signal::Term)?;
        for client in &mut blocked {
            assert_eq!(client.answer()?, 503);
        }
        running.signal(Signal::Int)?;
        let ledger = running.wait()?.assert_status(Status::InDoubt).pools[0].ledger;
        assert_eq!((ledger.accepted, ledger.in_doubt, ledger.persisted), (2, 1, 1));
        Ok(())
    });
}

#[test]
fn bad_requests_are_refused_and_leave_no_trace_in_the_ledger() {
    let head = |fields| format!("POST /webhooks HTTP/1.1\r\nHost: test\r\n{fields}\r\n\r\n");
    let refusals = [
        (post("not json"), 400),
        (post(json!({"ms": 1})), 400),
        (post(json!({"id": "wh", "fault": "unknown"})), 400),
        (post(json!({"id": "wh", "ms": -1})), 400),
        // These two are answered though their bodies never come.
        (head("Content-Length: 2097153"), 413),
        (head("Transfer-Encoding: chunked"), 411),
        (PROBE.replace("readyz", "other"), 404),
        (PROBE.replace("readyz", "webhooks"), 405),
    ];
    on_each_runtime("", |mut service| {
        let (running, address) = service.start()?;
        for (request, status) in &refusals {
            assert_eq!(Client::connect(address)?.ask(request)?, *status, "{request}");
        }
        let mut largest = json!({"id": "largest", "ms": 0}).to_string();
        largest += &" ".repeat((2 << 20) - largest.len());
        assert_eq!(Client::connect(address)?.ask(&post(largest))?, 202);
        assert_eq!(running.stop()?.assert_status(Status::Clean).pools[0].ledger.accepted, 1);
        Ok(())
    });
}

#[test]
fn after_sigkill_a_durable_service_runs_the_rest_and_repeats_nothing() {
    on_each_runtime("--durable --workers 1", |mut service| {
        let (mut running, address) = service.start()?;
        let mut client = Client::connect(address)?;
        deliver(&mut client, json!({"id": "cut off", "fault": "hang"}))?;
        deliver(&mut client, json!({"id": "waiting"}))?;
        service.await_logged("charged", 1)?;
        running.signal(Signal::Kill)?;
        assert_eq!(running.wait()?.diagnosis, Diagnosis::DiedOfSignal(9));

        let (running, address) = service.start()?;
        let mut client = Client::connect(address)?;
        for id in ["cut off", "waiting", "new"] {
            deliver(&mut client, json!({"id": id}))?;
        }
        service.await_logged("written", 2)?;
        let stopped = running.stop()?;
        assert_eq!(stopped.assert_status(Status::Clean).pools[0].ledger.accepted, 2);
        assert!(stopped.stderr.contains("cut off"), "{stopped}");
        assert_eq!(service.logged("charged")?, ["cut off", "waiting", "new"]);
        Ok(())
    });
}

#[test]
fn bad_settings_are_errors_that_name_their_cause() {
    let cases = [
        ("--workers 0", "workers"),
        ("--readiness-delay 1h", "exceeds the grace period"),
        ("--durable --policy abandon", "needs a policy that persists to a store"),
    ];
    for (flags, cause) in cases {
        on_each_runtime(flags, |mut service| {
            let stopped = service.0.start()?.wait()?;
            assert_eq!(stopped.diagnosis, Diagnosis::Exited(1), "{stopped}");
            assert!(stopped.stderr.contains(cause) && stopped.stdout.is_empty(), "{stopped}");
            Ok(())
        });
    }
}
