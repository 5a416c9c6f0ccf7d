//! Steps as a handler and a reconciler see them.

use alloc::format;
use alloc::string::String;
use core::future::Future;
use core::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::debug::opaque_debug;
use crate::job::{HAS_FATE, Job, Lent, Step, StepAnswer, StepCall};
use crate::pure::pool::attempt::Ending;
use crate::store::json::{from_json, to_json};
use crate::sync::LeanArc;
use crate::value::verdict::Verdict;

impl<T> Job<T> {
    /// Runs `effect` as the step called `name`, unless an earlier attempt has, and gives its value.
    ///
    /// The step's start is stored before it runs, and its value after, as JSON. So a crash leaves
    /// only this step in doubt, and no later attempt runs a step that is done. Put one effect in
    /// each step, and run steps one after another.
    ///
    /// An error from `effect` leaves the step in doubt, unless it is a [`Verdict`] that says that
    /// there was no effect. Not cancel-safe: cancelling `effect` leaves the step in doubt too.
    ///
    /// A step cannot begin while another is running or in doubt. [`save`](Self::save) and
    /// [`suspend`](Self::suspend) work beside steps.
    ///
    /// ```
    /// # use winddown_core::{Job, Verdict};
    /// # async fn charge(_: String, _: u64) -> std::io::Result<String> { Ok(String::new()) }
    /// # async fn email(_: &str) -> std::io::Result<()> { Ok(()) }
    /// async fn pay(job: Job<u64>) -> Result<(), Verdict> {
    ///     let id = job.step("charge", |step| charge(step.effect_key(), *job)).await?;
    ///     job.step("email", |_| email(&id)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Return the error from the handler. It is `effect`'s own, or says that the step may not run:
    /// the pool has no store, is stopping or no longer has the item, or `name` came before in this
    /// attempt. A name has up to 200 bytes, and an item up to 1,000 steps with 1 MiB of values in all.
    pub async fn step<V, E, F>(
        &self,
        name: &str,
        effect: impl FnOnce(Step) -> F,
    ) -> Result<V, Verdict>
    where
        V: Serialize + DeserializeOwned,
        E: Into<Verdict>,
        F: Future<Output = Result<V, E>>,
    {
        let spoilt = |what: &str, cause: crate::Text| {
            self.refer(format!("the value of step `{name}` {what}: {}", cause.as_str()))
        };
        let (step, written) = match self.call(StepCall::Begin(name))? {
            StepAnswer::Done(json) => {
                return from_json(&json).map_err(|cause| spoilt("no longer deserializes", cause));
            }
            StepAnswer::Open(step, written) => (step, written),
            StepAnswer::Proceed => return Err(too_late()),
        };
        if let Some(written) = written {
            self.call(StepCall::Enter(written.await.unwrap_or(Err(HAS_FATE.into()))))?;
        }
        match effect(step).await.map_err(Into::<Verdict>::into) {
            Ok(value) => {
                let json = to_json(&value).map_err(|cause| spoilt("cannot be stored", cause))?;
                self.call(StepCall::End(Ok(json))).map(|_| value)
            }
            Err(verdict) => self.call(StepCall::End(Err(verdict.ending()))).and(Err(verdict)),
        }
    }

    /// The whole item as one step, for a handler that has no others. See [`WHOLE_ITEM`](crate::WHOLE_ITEM).
    ///
    /// # Errors
    ///
    /// If the pool has no store, or has said that its effects are steps.
    pub fn as_step(&self) -> Result<Step, Verdict> {
        match self.call(StepCall::Whole)? {
            StepAnswer::Open(step, _) => Ok(step),
            _ => Err(too_late()),
        }
    }

    /// Has `value` stored with the item's key if this attempt completes it, for
    /// [`Pool::outcome`](crate::Pool::outcome) on any replica.
    ///
    /// The value lasts for as long as the store knows the key.
    ///
    /// # Errors
    ///
    /// If the pool has no store, or `value` cannot be written as JSON of up to 1 MiB.
    pub fn keep<V: Serialize + DeserializeOwned>(&self, value: &V) -> Result<(), Verdict> {
        let json = to_json(value)
            .map_err(|cause| format!("its value cannot be kept: {}", cause.as_str()))?;
        self.call(StepCall::Keep(json)).map(drop)
    }

    fn refer(&self, why: String) -> Verdict {
        self.call(StepCall::Refer(why.into())).err().unwrap_or_else(too_late)
    }

    fn call(&self, call: StepCall<'_>) -> Result<StepAnswer, Verdict> {
        self.0.job_host.as_ref().ok_or_else(too_late)?.step(self.0.number, call)
    }
}

pub(crate) fn too_late() -> Verdict {
    Verdict::new(Ending::CutOff, HAS_FATE.into())
}

/// What a reconciler is asked about: an item, and an effect of it that may have happened. It
/// derefs to the item.
pub struct Doubt<T> {
    pub(crate) lent: LeanArc<Lent<T>>,
    pub(crate) effect_key: String,
}

impl<T> Doubt<T> {
    /// The [key](Step::effect_key) that the step had.
    pub fn effect_key(&self) -> String {
        self.effect_key.clone()
    }
}

impl<T> Deref for Doubt<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.lent.item.as_ref().expect("an item is reclaimed only once nothing holds it")
    }
}

opaque_debug!(Doubt<T>);
