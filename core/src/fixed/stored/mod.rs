//! The fixed pool whose queue is in a store, and so outlives a reboot.
//!
//! Only the driver uses the store. `shelf` decides what it does next, and `driver` does it.

mod driver;
mod pool;
mod settings;
mod shelf;
pub mod store;
mod worker;

pub use pool::StoredPool;
pub use settings::StoredSettings;
