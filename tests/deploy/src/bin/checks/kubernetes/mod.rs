//! Every way that Kubernetes takes a pod away, under load, and then an audit of it all.
//!
//! The provider withholds its answers from a pod that is about to go, so each goes with charges in
//! flight, however fast or slow the machine is.

mod cluster;
mod pods;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use winddown_postgres::Inspector;

use self::cluster::{Cluster, DATABASE, NODE_PORT};
use self::pods::{Pod, Pods};
use crate::audit::audit;
use crate::load::Load;
use crate::provider::{Provider, Until};
use crate::support::{serve, wait_until};

/// As in the recipe's program.
const WORKERS: usize = 6;
/// As in the manual.
const WATCH_ENDINGS: &str = "kubectl --cache-dir=cache get pods --watch \
    --output=jsonpath={.status.containerStatuses[*].state.terminated.message}";

struct Trial {
    cluster: Cluster,
    pods: Pods,
    provider: Provider,
    load: Load,
    replicas: usize,
    /// What pods were running when they ended.
    in_doubt: BTreeSet<String>,
}

pub fn check(installation: &Path) -> Result<()> {
    let mut trial = Trial::begin(Cluster::start(installation)?)?;
    trial.step("a scale-in", |trial| trial.scale_in().map(drop))?;
    trial.step("a rolling update", Trial::update)?;
    trial.step("an eviction", Trial::evict)?;
    trial.step("a deletion while charges hang", Trial::delete)?;
    trial.step("a forced deletion", |trial| trial.kill("--force --grace-period=0"))?;
    trial.step("a deletion with one second of grace", |trial| trial.kill("--grace-period=1"))?;
    trial.step("a rolling update that adds PgBouncer", Trial::add_sidecar)?;
    trial.step("a scale-in with PgBouncer", Trial::scale_in_with_sidecar)?;
    let acknowledged = trial.load.finish()?;
    audit(&acknowledged, &trial.provider, &mut Inspector::connect(DATABASE)?, &trial.in_doubt)
}

impl Trial {
    fn begin(cluster: Cluster) -> Result<Self> {
        let (pods, provider) = (Pods::watch(&cluster)?, Provider::start(Duration::from_secs(1))?);
        cluster.kubectl("apply --kustomize=direct")?;
        cluster.kubectl("rollout status deployment/payments --timeout=15m")?;
        let load = Load::start(NODE_PORT, Duration::from_secs(5));
        let trial = Self { cluster, pods, provider, load, replicas: 3, in_doubt: BTreeSet::new() };
        trial.settle()?;
        // kube-proxy may not have had the Service's rules at first.
        trial.load.take_failures();
        Ok(trial)
    }

    fn step(&mut self, name: &str, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        step(self).and_then(|()| self.settle()).map_err(|error| error.context(name.to_owned()))?;
        // Whether any fail depends on how soon an emulated kube-proxy acts, so it is not judged.
        let failures = self.load.take_failures();
        println!("ok: {name}, in {:.0?}; requests sent again: {failures:?}", began.elapsed());
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        self.stop_cleanly(self.replicas, |cluster, _| {
            cluster.kubectl("set image deployment/payments payments=payments:1.1")
        })?;
        Ok(())
    }

    fn scale_in(&mut self) -> Result<Pod> {
        self.replicas -= 1;
        let scale = format!("scale deployment/payments --replicas={}", self.replicas);
        Ok(self.stop_cleanly(1, |cluster, _| cluster.kubectl(&scale))?.remove(0))
    }

    fn evict(&mut self) -> Result<()> {
        self.stop_cleanly(1, evict).map(drop)
    }

    /// The program gives up before the kubelet would kill it, and names what it was running.
    fn delete(&mut self) -> Result<()> {
        let (pod, hung) = self.hang_a_pod()?;
        serve("endings", &mut self.cluster.command(WATCH_ENDINGS))?;
        self.cluster.kubectl(&format!("delete pod {pod} --wait=false"))?;
        wait_until("the pod has ended", || Ok(self.pods.get(&pod).has_ended()))?;
        let ending = self.pods.get(&pod).program()?;
        println!("{}", ending.message);
        ensure!(ending.exit_code == 70, "it did not exit in_doubt: {ending:?}");
        let named = hung.iter().filter(|id| ending.message.contains(&format!("{id:?}")));
        ensure!(named.count() == WORKERS, "the termination log does not name {hung:?}");
        wait_until("the manual's command has shown it", || {
            Ok(fs::read_to_string("endings.log")?.contains(&ending.message))
        })
    }

    fn kill(&mut self, flags: &str) -> Result<()> {
        let (pod, _) = self.hang_a_pod()?;
        self.cluster.kubectl(&format!("delete pod {pod} --wait=false {flags}"))?;
        // After a forced deletion, only its connections tell whether it still runs.
        let began = Instant::now();
        wait_until("the program has gone", || Ok(self.provider.has_hung_up(&pod)))?;
        println!("the program outlived `kubectl delete {flags}` by {:.0?}", began.elapsed());
        Ok(())
    }

    fn add_sidecar(&mut self) -> Result<()> {
        let apply = "apply --kustomize=sidecar";
        self.stop_cleanly(self.replicas, |cluster, _| cluster.kubectl(apply)).map(drop)
    }

    /// The stop can be clean only if PgBouncer carries what the program records after SIGTERM.
    fn scale_in_with_sidecar(&mut self) -> Result<()> {
        let pod = self.scale_in()?;
        let (program, sidecar) = (pod.program()?, pod.sidecar()?);
        println!("the program ended at {}", program.finished_at);
        println!("PgBouncer ended at {} with {}", sidecar.finished_at, sidecar.exit_code);
        ensure!(sidecar.finished_at >= program.finished_at, "PgBouncer ended first");
        Ok(())
    }

    /// Has `cause`, which is given one pod's name, stop `count` pods. Each has charges in flight
    /// until after its readiness delay, and must then say that its stop was clean.
    fn stop_cleanly(
        &self,
        count: usize,
        cause: impl FnOnce(&Cluster, &str) -> Result<String>,
    ) -> Result<Vec<Pod>> {
        let names = self.pods.running();
        names.iter().for_each(|name| self.provider.hold(name, Until::Stop));
        wait_until("every pod is charging", || {
            Ok(names.iter().all(|name| !self.provider.held(name).is_empty()))
        })?;
        cause(&self.cluster, &names[0])?;
        let ended = || names.iter().map(|name| self.pods.get(name)).filter(Pod::has_ended);
        wait_until("the pods have ended", || Ok(ended().count() == count))?;
        names.iter().for_each(|name| self.provider.release(name));
        for pod in ended() {
            let ending = pod.program()?;
            println!("{}", ending.message);
            ensure!(ending.exit_code == 0 && ending.message.contains("clean"), "{ending:?}");
        }
        Ok(ended().collect())
    }

    /// Makes every worker of one pod wait for ever. Gives its name, and the ids that they wait on.
    fn hang_a_pod(&mut self) -> Result<(String, BTreeSet<String>)> {
        let pod = self.pods.running().remove(0);
        self.provider.hold(&pod, Until::Never);
        wait_until("every worker hangs", || Ok(self.provider.held(&pod).len() == WORKERS))?;
        // So that it also holds items that it has not started.
        self.load.await_more(8)?;
        let hung = self.provider.held(&pod);
        self.in_doubt.extend(hung.clone());
        Ok((pod, hung))
    }

    fn settle(&self) -> Result<()> {
        self.cluster.kubectl("rollout status deployment/payments --timeout=15m")?;
        self.load.await_more(8)?;
        wait_until("every replica runs", || Ok(self.pods.running().len() == self.replicas))
    }
}

/// What `kubectl drain` asks for each pod.
fn evict(cluster: &Cluster, pod: &str) -> Result<String> {
    let eviction =
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod } });
    fs::write("eviction.json", eviction.to_string())?;
    let path = format!("/api/v1/namespaces/default/pods/{pod}/eviction");
    cluster.kubectl(&format!("create --raw={path} --filename=eviction.json"))
}
