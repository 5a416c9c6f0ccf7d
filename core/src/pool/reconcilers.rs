//! Running the user's reconcilers, which find out what became of an effect.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::mem;
use core::pin::Pin;

use super::doubts::inquiries::{LONGEST_LOOKUP, Lookup, Question};
use super::shell::Shell;
use crate::step::Doubt;
use crate::sync::unwind::{catch, catch_future, discard};
use crate::sync::{Arc, Weak, before};
use crate::value::text::Text;

/// Gives the lookup, which runs the user's code only once it is polled.
type Reconciler<T> = Box<dyn Fn(Doubt<T>) -> Pin<Box<dyn Future<Output = Lookup> + Send>> + Send>;

/// Each with the name of its step.
pub(super) type Reconcilers<T> = Vec<(Text, Reconciler<T>)>;

/// Starts a lookup as a task of its own, which answers even if it is dropped.
pub(super) fn ask<T: Send + Sync + 'static>(
    pool: &Arc<Shell<T>>,
    reconcilers: &Reconcilers<T>,
    Question { id, step, doubt }: Question<T>,
) {
    struct Asked<T>(Weak<Shell<T>>, u64, Lookup);

    impl<T> Drop for Asked<T> {
        fn drop(&mut self) {
            let lookup = mem::replace(&mut self.2, Ok(crate::Finding::AskLater));
            self.0
                .upgrade()
                .inspect(|pool| pool.with(|engine| engine.handle_lookup(self.1, lookup)));
        }
    }

    let asked = Asked(Arc::downgrade(pool), id, Err("its reconciler did not answer".into()));
    let reconciler = reconcilers.iter().find(|(name, _)| *name == step.as_str());
    let Some(Ok(mut lookup)) = reconciler.map(|(_, reconciler)| catch(|| reconciler(doubt))) else {
        return;
    };
    let control = pool.control.clone();
    let _ = pool.control.spawn(&"winddown-lookup".into(), async move {
        let (mut asked, limit) =
            (asked, control.executor.sleep(control.now().saturating_add(LONGEST_LOOKUP)));
        if let Some(answer) = before(limit, catch_future(Pin::new(&mut lookup))).await {
            asked.2 = answer.and_then(|answer| answer);
        }
        discard(lookup);
    });
}
