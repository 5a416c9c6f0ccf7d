//! The settings with which a pool settles its own doubts.

use alloc::boxed::Box;
use alloc::format;
use core::future::Future;
use core::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::PoolBuilder;
use crate::step::Doubt;
use crate::store::json::to_json;
use crate::store::steps::remedies::Finding;
use crate::value::error::BoxError;
use crate::value::text::Text;

/// Each of these needs a durable pool that is made with `spawn`. Those that name a step need
/// [`effects_are_steps`](Self::effects_are_steps), unless the name is [`WHOLE_ITEM`](crate::WHOLE_ITEM).
impl<T: Send + Sync + 'static> PoolBuilder<T> {
    /// Declares that the handler has no effect outside its [steps](crate::Job::step).
    ///
    /// Nothing is then in doubt between steps. A stop that has no time for another takes the item
    /// there, and after a crash, a panic or a timeout it goes on from there. A plain error there fails it.
    ///
    /// Going on spends no retry. The item fails once it has been cut off there 21 times, or its
    /// process has died 8 times in a row. Without this declaration, an item that is cut off
    /// anywhere is in doubt as a whole.
    pub fn effects_are_steps(mut self) -> Self {
        self.0.remedies.effects_are_steps = true;
        self
    }

    /// Settles a doubt about `step` by calling `look_up`, which asks the other system what happened.
    ///
    /// `under_way` is the longest that a request may take to land there, once its attempt has ended.
    /// "It did not happen" counts only from a lookup that began after that, and the step then runs
    /// again, up to 20 times. Set [`attempt_timeout`](Self::attempt_timeout) too if replicas share the
    /// store, since nothing else tells when a lost replica's attempt has ended.
    ///
    /// An error, a panic or a minute with no answer means "ask later". After a day it needs a person.
    ///
    /// A lookup takes no worker. The wait before another lookup or another try doubles from 100 ms
    /// to 5 minutes. A finding that settles the doubt is listed among the store's resolutions, and
    /// the latest that did not is in the item's cause. A settled item counts once in the ledger,
    /// with its true fate.
    ///
    /// If a whole item fell in doubt before this was declared for it, it never sent its effect key,
    /// so only `Happened` counts.
    pub fn reconcile<V, F>(
        mut self,
        step: impl Into<Text>,
        under_way: Duration,
        look_up: impl FnOnce(Doubt<T>) -> F + Clone + Send + 'static, // Write `|doubt| async move { .. }`, and capture `Arc`s.
    ) -> Self
    where
        V: Serialize + DeserializeOwned,
        F: Future<Output = Result<Finding<V>, BoxError>> + Send + 'static,
    {
        let step = step.into();
        self.0.remedies.declare(step.clone()).under_way = Some(under_way);
        self.0.reconcilers.retain(|(name, _)| *name != step);
        let reconciler = move |doubt| {
            let look_up = look_up.clone();
            Box::pin(async {
                look_up(doubt).await.map(as_json).map_err(|error| Text::describe(&error))
            }) as _
        };
        self.0.reconcilers.push((step, Box::new(reconciler)));
        self
    }

    /// Declares that `step` is safe to repeat for `window` after its first try, since the other
    /// system keeps its [key](crate::Step::effect_key) for that long and has one effect for each.
    ///
    /// In doubt, the step then runs again after a backoff, which spends no retry. Past the window
    /// it goes to its [reconciler](Self::reconcile), or to a person. Leave a margin for one request.
    pub fn repeatable(mut self, step: impl Into<Text>, window: Duration) -> Self {
        self.0.remedies.declare(step.into()).repeats_for = Some(window);
        self
    }

    /// Declares that the only effect of `step` is one transaction in the store's own database, which
    /// calls the SQL function `winddown.complete_step` with the step's [token](crate::Step::token).
    ///
    /// The store then knows whether it committed, so the step is never in doubt. One that did not
    /// runs again, up to 20 times, and then its item fails. The store must be PostgreSQL, or `Memory`
    /// in a test.
    pub fn in_transaction(mut self, step: impl Into<Text>) -> Self {
        self.0.remedies.declare(step.into()).in_transaction = true;
        self
    }
}

fn as_json<V: Serialize + DeserializeOwned>(finding: Finding<V>) -> Finding<alloc::string::String> {
    let unstorable =
        |cause: Text| format!("it happened, and its value cannot be stored: {}", cause.as_str());
    match finding {
        Finding::Happened(value) => to_json(&value)
            .map_or_else(|cause| Finding::NeedsPerson(unstorable(cause).into()), Finding::Happened),
        Finding::DidNotHappen => Finding::DidNotHappen,
        Finding::AskLater => Finding::AskLater,
        Finding::NeedsPerson(why) => Finding::NeedsPerson(why),
    }
}
