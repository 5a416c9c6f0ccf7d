//! What a ticket keeps of its item's steps, which is nothing without JSON.

use alloc::string::String;

use crate::value::text::Text;

#[cfg(feature = "json")]
#[derive(Default)]
pub(super) struct StepDetails {
    pub(super) machine: Option<alloc::boxed::Box<crate::store::steps::attempt::Steps>>,
    /// When the start of its last step was sent to the store.
    pub(super) asked_at: crate::pure::time::Instant,
    /// What its handler kept, as JSON.
    pub(super) value: Option<String>,
    /// Why it is in doubt, while it is away and the pool means to settle that.
    pub(super) doubt: Option<Text>,
}

#[cfg(feature = "json")]
impl StepDetails {
    pub(super) fn value(&self) -> Option<String> {
        self.value.clone()
    }

    pub(super) fn doubt(&self) -> Option<Text> {
        self.doubt.clone()
    }
}

#[cfg(not(feature = "json"))]
#[derive(Default)]
pub(super) struct StepDetails {}

#[cfg(not(feature = "json"))]
impl StepDetails {
    pub(super) fn value(&self) -> Option<String> {
        None
    }

    pub(super) fn doubt(&self) -> Option<Text> {
        None
    }
}
