//! The running daemon: one owner, and a handle on it for each kind of caller.

mod agent;
mod clock;
mod drained;
mod host;
pub mod link;
pub mod listen;
mod log;
mod narrate;
pub mod operator;
mod owner;
mod paired;
mod queue;
mod secrets;
mod simulated;
mod stored;
mod watch;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use pitguard_risk::config::Config;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use agent::{AgentHandle, Arguments, Session, Unanswered};
pub use link::BridgeHandle;
pub use owner::Feed;
pub use queue::Stopped;
pub use watch::{AlertHandle, ConsoleHandle};

use crate::api::guard::Hosts;
use crate::console::Console;
use crate::failure::{Failure, Result};
use crate::home::{Address, FUTURES_CONFIG, Home, Lock, write_atomically};
use owner::Owner;
use queue::Queue;
use secrets::Secrets;
use simulated::Simulated;
use stored::StandIn;

/// Runs the daemon until Ctrl-C or SIGTERM. It calls `listening` once orders can be placed.
pub fn run(home: &Home, listening: impl FnOnce(SocketAddr, &Config)) -> Result {
    let _log = log::start();
    let runtime = runtime()?;
    let served = runtime.block_on(serve(home, listening));
    // A webhook that is still being posted to must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_secs(1));
    served
}

/// The one thread that the owner and every connection share.
pub(crate) fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn serve(home: &Home, listening: impl FnOnce(SocketAddr, &Config)) -> Result {
    let stop = stop_signal()?;
    home.scaffold(FUTURES_CONFIG)?;
    let lock = lock(home).await?;
    let _ = std::fs::remove_file(home.address_file());
    let mut owner = stored::open(home, &lock, StandIn::UnderPassphrase)?;
    let paired = owner.engine().config().daemon.paired_bind.is_some();
    owner.tls = paired.then(|| paired::Tls::load(home)).transpose()?;
    let (queue, mut jobs) = Queue::new();
    let mut tasks = JoinSet::new();
    let address = open_doors(&owner, &queue, &mut tasks).await?;
    // The alerts subscribe now, so that they hear of a start that went badly.
    tokio::task::yield_now().await;

    let now = owner.clock.now();
    let simulated = Simulated::start(home.simulator_file(), owner.engine().config(), now)?;
    owner.host.simulated = Some(simulated);
    owner.settle();
    owner.copies.refresh(owner.runtime.engine());
    if let Err(error) = write_atomically(&home.address_file(), serde_json::to_vec(&address)?) {
        tracing::error!("{error:#}");
    }
    listening(address.bind, owner.runtime.engine().config());

    // As a task it takes its turn after the connections that are ready, so their requests share a sync.
    let stopped = tokio::spawn(async move {
        tokio::select! {
            () = owner.run(&mut jobs) => {}
            () = stop => {}
        }
        drop(jobs);
        owner.close()
    });
    let closed = stopped.await;
    let _ = std::fs::remove_file(home.address_file());
    // The last answers and close frames need a moment to leave.
    tokio::time::sleep(Duration::from_millis(20)).await;
    tasks.shutdown().await;
    Ok(closed?.context("the journal could not be closed")?)
}

/// Binds every listener. Nothing is accepted until this task next waits.
async fn open_doors(owner: &Owner, queue: &Queue, tasks: &mut JoinSet<()>) -> Result<Address> {
    let home = &owner.host.home;
    let config = &owner.runtime.engine().config().daemon;
    let listener = listen_on(config.bind, "bind").await?;
    let bind = listener.local_addr()?;

    let agent_token = home.agent_token().map_err(Failure::usage)?;
    let link_token = home.link_token().map_err(Failure::usage)?;
    let secrets =
        Secrets::new([agent_token.as_str(), link_token.as_str()], owner.copies.keyring.subscribe());
    let agents = AgentHandle::new(queue.clone(), secrets.clone(), owner);
    let bridges = BridgeHandle::new(queue.clone(), home.clone(), &link_token, secrets);
    let console = Console::new(ConsoleHandle::new(queue.clone(), owner), bind.port());
    tasks.spawn(crate::alerts::run(AlertHandle::new(owner)));

    let routes = crate::api::router(agents).merge(link::router(bridges));
    let mut paired_bind = None;
    if let Some((wanted, tls)) = config.paired_bind.zip(owner.tls.clone()) {
        let listener = listen_on(wanted, "paired_bind").await?;
        let bound = *paired_bind.insert(listener.local_addr()?);
        tracing::info!("paired mode: listening on {bound}, with TLS only");
        let routes = Hosts::LocalNetwork.guard(routes.clone());
        tasks.spawn(listen::serve(listener, move |stream| tls.handshake(stream), routes));
    }
    let routes = Hosts::Loopback.guard(routes.merge(console.router()));
    tasks.spawn(listen::serve(listener, futures_util::future::ok, routes));

    let console_link = move || Ok(format!("http://{bind}{}", console.one_time_path()?));
    let socket = operator::Socket::bind(home)?;
    let address =
        Address { bind, paired_bind, socket: socket.path().to_owned(), pid: std::process::id() };
    tasks.spawn(socket.serve(operator::Operator::new(queue.clone(), Box::new(console_link))));
    Ok(address)
}

async fn listen_on(address: SocketAddr, key: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; stop what uses it, or change `{key}` in config.toml")
    })
}

/// Waits out a command that holds the lock for a moment, as `status` does.
async fn lock(home: &Home) -> Result<Lock> {
    for _ in 0..40 {
        if let Some(lock) = home.try_lock()? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    let process = home.address().map(|it| format!(" as process {}", it.pid)).unwrap_or_default();
    Err(Failure::refused(format!(
        "pitguard is already running on {}{process}; stop it, or give this one another --home",
        home.dir().display()
    )))
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // With SIGXFSZ handled, a limit on file size is a failed write and not the end of the process.
    drop(signal(SignalKind::from_raw(25))?);
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    let (mut interrupt, mut interrupt_too, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = interrupt_too.recv() => {}
            _ = close.recv() => {}
        }
    })
}
