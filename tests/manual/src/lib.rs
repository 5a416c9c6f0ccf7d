//! Compiles the code in the pages that no other crate includes.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/concepts.md")]
    struct Concepts;

    #[doc = include_str!("../../../docs/pools.md")]
    struct Pools;

    #[doc = include_str!("../../../docs/stores.md")]
    struct Stores;

    #[doc = include_str!("../../../docs/steps.md")]
    struct Steps;

    #[doc = include_str!("../../../docs/servers.md")]
    struct Servers;

    #[doc = include_str!("../../../docs/tasks.md")]
    struct Tasks;

    #[doc = include_str!("../../../docs/testing.md")]
    struct Testing;
}
