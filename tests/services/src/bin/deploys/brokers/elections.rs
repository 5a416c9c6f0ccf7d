//! A JetStream that has no leader, as a proxy of its API plays it.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_compat::CompatExt;
use async_nats::Client;
use async_nats::jetstream::ContextBuilder;
use futures_lite::{FutureExt, StreamExt};
use serde_json::json;

use super::nats;
use super::queue::Queue;
use super::server::dead_letters_of;
use crate::process::PATIENCE;

const PROXY: &str = "leaderless";

#[derive(Clone, Copy)]
enum Symptom {
    Silence,
    Refusal,
}

/// Each request that `declare` and `subscribe` make meets each symptom in turn.
pub(super) fn starting_waits_out_an_election(queue: &mut Queue<'_>) -> Result<String> {
    let (name, dead) = (queue.name, &dead_letters_of(queue.name));
    let start = async |symptom, victim| {
        let client = nats::connect(queue.route).await?.client();
        let prefix = format!("{PROXY}.{}", client.server_info().client_id);
        let requests = client.subscribe(format!("{prefix}.>")).await?;
        let timeout = match symptom {
            Symptom::Silence => Duration::from_millis(250),
            Symptom::Refusal => PATIENCE,
        };
        let jetstream = ContextBuilder::new().api_prefix(&prefix).timeout(timeout);
        let (jetstream, mut seen) = (jetstream.build(client.clone()), 0);
        let starting = async {
            winddown_nats::declare(&jetstream, name, name, dead).await?;
            Ok(winddown_nats::subscribe(&jetstream, name, name, dead).await.map(drop)?)
        };
        starting.or(pass_on(&client, requests, (symptom, victim), &mut seen)).await?;
        anyhow::Ok(seen)
    };
    let all = async {
        let requests = start(Symptom::Refusal, usize::MAX).await?;
        for symptom in [Symptom::Refusal, Symptom::Silence] {
            for victim in 0..requests {
                ensure!(start(symptom, victim).await? > requests, "none was sent again");
            }
        }
        Ok(format!("each of {requests} requests was sent again after a refusal and a silence"))
    };
    smol::block_on(all.compat())
}

/// Passes on to JetStream each of `requests` but the one with the number `victim`.
async fn pass_on(
    client: &Client,
    mut requests: async_nats::Subscriber,
    (symptom, victim): (Symptom, usize),
    seen: &mut usize,
) -> Result<()> {
    while let Some(request) = requests.next().await {
        let (Some(reply), Some(call)) = (request.reply, request.subject.splitn(3, '.').nth(2))
        else {
            continue;
        };
        *seen += 1;
        match symptom {
            _ if *seen - 1 != victim => {
                client
                    .publish_with_reply(format!("$JS.API.{call}"), reply, request.payload)
                    .await?;
            }
            Symptom::Refusal => {
                let refusal = json!({ "error": { "code": 503, "err_code": 10008 } });
                client.publish(reply, refusal.to_string().into()).await?;
            }
            Symptom::Silence => {}
        }
    }
    Ok(())
}
