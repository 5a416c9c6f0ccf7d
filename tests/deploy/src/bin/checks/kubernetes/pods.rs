//! The pods as `kubectl get pods --watch` shows them, which includes how each deleted one ended.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Deserializer, Value};

use super::cluster::Cluster;

#[derive(Clone, Default)]
pub struct Pods(Arc<Mutex<BTreeMap<String, Pod>>>);

/// The last that was seen of a pod.
#[derive(Clone)]
pub struct Pod(Value);

/// How a container ended.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub exit_code: i32,
    /// In UTC and whole seconds, so that the text sorts as the time does.
    pub finished_at: String,
    /// The termination log.
    #[serde(default)]
    pub message: String,
}

impl Pods {
    pub fn watch(cluster: &Cluster) -> Result<Self> {
        let mut watch = cluster.command("kubectl --cache-dir=cache get pods --watch --output=json");
        let (pods, stdout) = (Self::default(), watch.stdout(Stdio::piped()).spawn()?.stdout);
        let changes = Deserializer::from_reader(BufReader::new(stdout.expect("it is piped")));
        let shared = pods.clone();
        thread::spawn(move || {
            for pod in changes.into_iter().map(|change| Pod(change.expect("kubectl prints JSON"))) {
                let name = pod.0["metadata"]["name"].as_str().expect("a pod has a name").into();
                shared.0.lock().unwrap().insert(name, pod);
            }
        });
        Ok(pods)
    }

    pub fn get(&self, name: &str) -> Pod {
        self.0.lock().unwrap()[name].clone()
    }

    /// The names of those whose program runs, and that have not been deleted.
    pub fn running(&self) -> Vec<String> {
        let pods = self.0.lock().unwrap();
        let running = pods.iter().filter(|(_, pod)| pod.is_running() && !pod.is_deleted());
        running.map(|(name, _)| name.clone()).collect()
    }
}

impl Pod {
    fn is_running(&self) -> bool {
        self.0["status"]["containerStatuses"][0]["state"]["running"].is_object()
    }

    fn is_deleted(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.0["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
    }

    pub fn program(&self) -> Result<Ending> {
        self.ending("containerStatuses")
    }

    pub fn sidecar(&self) -> Result<Ending> {
        self.ending("initContainerStatuses")
    }

    fn ending(&self, list: &str) -> Result<Ending> {
        let status = &self.0["status"][list][0];
        Ending::deserialize(&status["state"]["terminated"]).with_context(|| status.to_string())
    }
}
