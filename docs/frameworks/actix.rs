use std::{convert::Infallible, net::TcpListener};

use actix_web::{App, HttpResponse, HttpServer, web};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use winddown_tokio::{Handle, Stop};

pub fn serve(shutdown: &Handle, listener: TcpListener, prices: watch::Receiver<u64>) {
    let handle = shutdown.clone();
    shutdown.source("http", async |stop| {
        let state = web::Data::new(State { shutdown: handle, stop: stop.clone(), prices });
        let app = move || {
            App::new()
                .app_data(state.clone())
                .route("/readyz", web::get().to(ready))
                .route("/prices", web::get().to(events))
        };
        let server = HttpServer::new(app)
            .disable_signals() // winddown has the signals
            .shutdown_timeout(u64::MAX) // and the deadline
            .listen(listener)?
            .run();
        let control = server.handle();
        tokio::spawn(stop.then(move |()| control.stop(true)));
        server.await
    });
}

struct State {
    shutdown: Handle,
    stop: Stop,
    prices: watch::Receiver<u64>,
}

async fn ready(state: web::Data<State>) -> HttpResponse {
    if state.shutdown.is_ready() {
        HttpResponse::Ok().finish()
    } else {
        HttpResponse::ServiceUnavailable().finish()
    }
}

async fn events(state: web::Data<State>) -> HttpResponse {
    let events = WatchStream::new(state.prices.clone())
        .map(|price| Ok::<_, Infallible>(format!("data: {price}\n\n").into()))
        .take_until(state.stop.clone());
    HttpResponse::Ok().content_type("text/event-stream").streaming(events)
}
