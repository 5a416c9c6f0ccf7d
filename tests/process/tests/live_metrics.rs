//! Metrics and the snapshot while a service runs. Alone in its program, since the recorder is global.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::sleep;
use winddown_tokio::{Backoff, Job, Policy, Shutdown, Verdict};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn a_running_pool_shows_its_queue_its_fates_and_its_times() {
    let metrics = PrometheusBuilder::new().install_recorder().unwrap();
    let shutdown = Shutdown::builder(30 * SECOND).metrics(7 * SECOND).build().unwrap();
    let tenant = shutdown.scope("acme", 30 * SECOND).unwrap();
    let pool = tenant.pool("jobs", Policy::abandon("a test")).key(|item: &&str| *item);
    let pool = pool.retries(1, Backoff::fixed(60 * SECOND)).spawn(|job: Job<&str>| async move {
        sleep(2 * SECOND).await;
        match *job {
            "busy" => Err(Verdict::retry("busy")),
            "declined" => Err(Verdict::failed("no funds")),
            _ => Ok(()),
        }
    });
    let pool = pool.unwrap();
    for item in ["done", "busy", "declined", "running", "queued"] {
        pool.send(item).await.unwrap();
    }
    sleep(Duration::from_millis(7500)).await;

    let (page, manual) = (metrics.render(), include_str!("../../../docs/operating.md"));
    for (name, suffix, labels, value) in [
        ("queue_depth", "", "", 2),
        ("items_in_flight", "", "", 1),
        ("oldest_item_seconds", "", "", 7),
        ("accepted_total", "", "", 5),
        ("items_total", "", r#",fate="completed""#, 1),
        ("items_total", "", r#",fate="failed""#, 1),
        ("retries_total", "", "", 1),
        ("waiting_seconds", "_sum", "", 2 + 4 + 6),
        ("working_seconds", "_sum", "", 3 * 2),
    ] {
        let sample = format!(r#"winddown_{name}{suffix}{{pool="acme/jobs"{labels}}} {value}"#);
        assert!(page.lines().any(|line| line == sample), "{sample} is not in {page}");
        assert!(manual.contains(&format!("`winddown_{name}`")), "{name} is not documented");
    }

    let snapshot: serde_json::Value = serde_json::from_str(&shutdown.snapshot().to_json()).unwrap();
    let jobs = &snapshot["pools"][0];
    let counts =
        ["accepted", "queued", "in_flight", "retries", "oldest_ms"].map(|it| jobs[it].as_u64());
    assert_eq!(counts, [5, 2, 1, 1, 7500].map(Some));
    assert_eq!(jobs["items"][0]["cause"], "no funds");
    assert_eq!(snapshot["waiting_for"][0]["key"], "running");
}
