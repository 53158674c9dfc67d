//! The open connections, so that other threads can cancel their statements, time them out and close them.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fragmenta::Monitor;
use fragmenta_postgres::error::{Failure, Result};

use crate::{limits, scram};

#[derive(Default)]
pub(crate) struct Registry {
    /// By number, so the oldest comes first.
    clients: Mutex<BTreeMap<i32, Arc<Client>>>,
    last_number: AtomicI32,
    is_stopping: AtomicBool,
}

pub(crate) struct Client {
    pub(crate) number: i32,
    /// The secret that a request to cancel must have.
    pub(crate) key: i32,
    pub(crate) socket: Arc<TcpStream>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_logged_in: bool,
    /// The monitor of the statement that is running.
    running: Option<Monitor>,
    /// When the login or the running statement is stopped.
    deadline: Option<Instant>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    /// Registers the running statement. Its `monitor` is cancelled by a cancel request, or after `timeout`.
    pub(crate) fn begin(&self, monitor: &Monitor, timeout: Option<Duration>) {
        let mut state = lock(&self.state);
        (state.running, state.deadline) =
            (Some(monitor.clone()), timeout.map(|time| Instant::now() + time));
    }

    pub(crate) fn end(&self) {
        let mut state = lock(&self.state);
        (state.running, state.deadline) = (None, None);
    }

    pub(crate) fn is_late(&self) -> bool {
        lock(&self.state).deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    fn is_logged_in(&self) -> bool {
        lock(&self.state).is_logged_in
    }

    /// Cancels the running statement. With a `shutdown`, the connection's next read or write fails too.
    fn interrupt(&self, shutdown: Option<Shutdown>) {
        lock(&self.state).running.iter().for_each(Monitor::cancel);
        // This fails only if the client has gone already.
        let _ = shutdown.map(|direction| self.socket.shutdown(direction));
    }
}

impl Registry {
    pub(crate) fn add(&self, socket: TcpStream) -> Arc<Client> {
        let number = self.last_number.fetch_add(1, Relaxed).wrapping_add(1) & i32::MAX;
        let state =
            State { deadline: Some(Instant::now() + limits::LOGIN_TIME), ..State::default() };
        let key = i32::from_be_bytes(scram::random());
        let client =
            Arc::new(Client { number, key, socket: Arc::new(socket), state: Mutex::new(state) });
        let mut clients = lock(&self.clients);
        let waiting =
            Vec::from_iter(clients.values().filter(|other| !other.is_logged_in()).cloned());
        if waiting.len() >= limits::LOGINS {
            waiting[0].interrupt(Some(Shutdown::Both));
            clients.remove(&waiting[0].number);
        }
        clients.insert(number, client.clone());
        client
    }

    /// Counts `client` as logged in, unless there are too many.
    pub(crate) fn admit(&self, client: &Client) -> Result<()> {
        let clients = lock(&self.clients);
        if clients.values().filter(|other| other.is_logged_in()).count() >= limits::CONNECTIONS {
            return Err(Failure::fatal(
                "53300",
                format!("too many clients: the limit is {}", limits::CONNECTIONS),
            ));
        }
        *lock(&client.state) = State { is_logged_in: true, ..State::default() };
        Ok(())
    }

    pub(crate) fn remove(&self, client: &Client) {
        lock(&self.clients).remove(&client.number);
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.clients).len()
    }

    pub(crate) fn cancel(&self, number: i32, key: i32) {
        lock(&self.clients)
            .get(&number)
            .filter(|client| client.key == key)
            .iter()
            .for_each(|client| client.interrupt(None));
    }

    /// Stops the logins and the statements that have taken too long.
    pub(crate) fn enforce_deadlines(&self) {
        for client in lock(&self.clients).values().filter(|client| client.is_late()) {
            client.interrupt((!client.is_logged_in()).then_some(Shutdown::Read));
        }
    }

    /// Cancels every statement, and shuts down each socket in this `direction`.
    pub(crate) fn stop(&self, direction: Shutdown) {
        self.is_stopping.store(true, Relaxed);
        lock(&self.clients).values().for_each(|client| client.interrupt(Some(direction)));
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }
}
