//! The deployment files agree with each other and with their programs.
//! `cargo xtask deploy` runs them.

use std::fs;

use crate::pages::read;

/// What follows `key` on the one line of a deployment file that starts with it.
#[track_caller]
fn setting(file: &str, key: &str) -> String {
    let text = read(&format!("deployment/{file}"));
    let values = Vec::from_iter(text.lines().filter_map(|line| line.trim().strip_prefix(key)));
    let [value] = values[..] else { panic!("{file} has {} lines with {key:?}", values.len()) };
    value.trim().to_owned()
}

#[test]
fn the_page_links_to_every_file() {
    let page = read("deployment.md");
    for platform in ["docker", "kubernetes", "systemd"] {
        let folder = format!("{}/../../docs/deployment/{platform}", env!("CARGO_MANIFEST_DIR"));
        for file in fs::read_dir(folder).unwrap() {
            let link = format!("(deployment/{platform}/{})", file.unwrap().file_name().display());
            assert!(page.contains(&link), "docs/deployment.md lacks {link}");
        }
    }
}

#[test]
fn kubernetes_sees_readiness_fail_within_the_programs_delay() {
    let program = read("deployment/kubernetes/main.rs");
    let delay = program.split_once(".readiness_delay(Duration::from_secs(").unwrap().1;
    let delay: u64 = delay.split_once(')').unwrap().0.parse().unwrap();
    let [period, failures, timeout] = ["periodSeconds:", "failureThreshold:", "timeoutSeconds:"]
        .map(|key| setting("kubernetes/deployment.yaml", key).parse::<u64>().unwrap());
    assert!(period * failures + timeout < delay);
}

#[test]
fn the_probe_and_the_published_port_reach_the_program() {
    let listen = setting("docker/Dockerfile", "ENV LISTEN=");
    let port = listen.strip_prefix("0.0.0.0:").expect("a container's loopback is its own");
    assert!(setting("docker/compose.yaml", "ports:").ends_with(&format!(":{port}\"]")));
    let probe = format!("{{ path: /readyz, port: {port} }}");
    assert_eq!(setting("kubernetes/deployment.yaml", "httpGet:"), probe);
    assert!(read("deployment/kubernetes/service.yaml").contains(&format!("targetPort: {port} ")));
    assert!(read("deployment/kubernetes/main.rs").contains(r#".readiness("/readyz")"#));
}

#[test]
fn pgbouncer_starts_before_the_program_and_stops_after_it() {
    let patch = read("deployment/kubernetes/pgbouncer.yaml");
    let sidecars = patch.split_once(" initContainers:").unwrap().1;
    let sidecars = sidecars.split_once(" containers:").unwrap().0;
    for line in ["- name: pgbouncer", "restartPolicy: Always", "startupProbe:"] {
        assert!(sidecars.contains(line), "the sidecar lacks {line:?}");
    }
    let port = sidecars.split_once("--port=").unwrap().1.split_once(',').unwrap().0;
    let url = setting("kubernetes/pgbouncer.yaml", "- { name: DATABASE_URL, value:");
    assert!(url.contains(&format!("@127.0.0.1:{port}/")), "{url}");
}

#[test]
fn the_working_directory_is_the_one_that_is_kept() {
    let state = format!("/var/lib/{}", setting("systemd/payments.service", "StateDirectory="));
    assert_eq!(setting("systemd/payments.service", "WorkingDirectory="), state);

    let folder = setting("docker/Dockerfile", "WORKDIR");
    assert_eq!(setting("docker/compose.yaml", "working_dir:"), folder);
    assert_eq!(setting("docker/compose.yaml", "volumes: ["), format!("\"journal:{folder}\"]"));
}

#[test]
fn the_platform_and_the_program_get_the_same_grace_period() {
    assert_eq!(
        setting("systemd/install.sh", "TimeoutStopSec="),
        setting("systemd/install.sh", "Environment=GRACE_SECONDS="),
    );
    assert_eq!(
        setting("docker/compose.yaml", "stop_grace_period:"),
        setting("docker/compose.yaml", "GRACE_SECONDS:") + "s",
    );
}

#[test]
fn the_unit_keeps_the_network_and_takes_over_budget_for_success() {
    assert_eq!(setting("systemd/payments.service", "After="), "network.target");
    let code = winddown_tokio::Status::OverBudget.default_exit_code();
    assert_eq!(setting("systemd/payments.service", "SuccessExitStatus="), code.to_string());
}
