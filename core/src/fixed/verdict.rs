//! What handlers and sinks return.

use core::fmt::Debug;

use crate::pure::pool::attempt::Ending;

/// What a handler or a sink returns: `()`, or `Result<(), E>` for any `E: 'static`.
///
/// The error needs no trait, so it may have only `Debug`, only `defmt::Format`, or neither. The
/// pool has no room to keep it, so log it before returning it. A handler's `E` may be [`Verdict`].
#[diagnostic::on_unimplemented(
    message = "this must give `()` or `Result<(), E>`, not `{Self}`",
    note = "winddown has nowhere to put a value: use it first",
    note = "code that only loops or panics has type `!`; give it the type `()`"
)]
pub trait Outcome: sealed::Sealed {}

impl Outcome for () {}
impl<E: 'static> Outcome for Result<(), E> {}

pub(super) mod sealed {
    use core::any::Any;

    use crate::fixed::verdict::{Said, Verdict};

    pub trait Sealed {
        #[doc(hidden)]
        fn into_verdict(self) -> Result<(), Verdict>;
    }

    impl Sealed for () {
        fn into_verdict(self) -> Result<(), Verdict> {
            Ok(())
        }
    }

    impl<E: 'static> Sealed for Result<(), E> {
        fn into_verdict(self) -> Result<(), Verdict> {
            // No bound fits every error and not a verdict. The compiler settles this comparison.
            self.map_err(|error| match <dyn Any>::downcast_ref(&error) {
                Some(&Verdict(said)) => Verdict(said),
                None => Verdict(Said::Erred),
            })
        }
    }
}

/// What an attempt that did not succeed means for its item. Return `Result<(), Verdict>` to give one.
///
/// | the attempt | verdict | the item |
/// |---|---|---|
/// | may have had its effect | [`in_doubt`](Self::in_doubt) | is in doubt, and the report names it |
/// | had no effect | [`failed`](Self::failed) | fails |
/// | had no effect, and should be made in another run | [`interrupted`](Self::interrupted) | goes to the policy |
///
/// `?` takes any error that is `Debug`. It fails the item, unless the pool has `errors_in_doubt`,
/// as one with a store does by default.
///
/// ```
/// use winddown_core::fixed::Verdict;
/// # async fn join_network() -> Result<(), ()> { Ok(()) }
/// # async fn transmit(_: u16) -> Result<(), ()> { Ok(()) }
///
/// async fn upload(sample: &u16) -> Result<(), Verdict> {
///     join_network().await.map_err(|_| Verdict::interrupted())?;
///     transmit(*sample).await.map_err(Verdict::in_doubt)
/// }
/// ```
///
/// A verdict is not `Debug`, so that deriving that for an error which wraps it, and so loses its
/// meaning, does not compile.
#[must_use = "a verdict does nothing unless the handler returns it"]
#[expect(missing_debug_implementations, reason = "`?` converts what is `Debug`")]
pub struct Verdict(Said);

#[derive(Clone, Copy)]
enum Said {
    Erred,
    Failed,
    InDoubt,
    Interrupted,
}

impl Verdict {
    /// The attempt may have had its effect, so the item must not run again. The cause is dropped.
    pub fn in_doubt<E>(_cause: E) -> Self {
        Self(Said::InDoubt)
    }

    /// The attempt had no effect, and the item fails, whatever the pool makes of other errors.
    pub fn failed<E>(_cause: E) -> Self {
        Self(Said::Failed)
    }

    /// The attempt had no effect. The item goes to the policy at once, as if it had never started.
    ///
    /// A [`StoredPool`](super::StoredPool) keeps it in its store until the next run.
    pub const fn interrupted() -> Self {
        Self(Said::Interrupted)
    }

    pub(super) fn ending(self) -> Ending {
        match self.0 {
            Said::Erred => Ending::Erred,
            Said::Failed => Ending::Failed,
            Said::InDoubt => Ending::InDoubt,
            Said::Interrupted => Ending::Interrupted,
        }
    }
}

impl<E: Debug> From<E> for Verdict {
    fn from(_: E) -> Self {
        Self(Said::Erred)
    }
}
