//! Group commit: the commits that wait in one process share one entry of the log.
//!
//! Every committing thread queues its request. The first becomes the *leader*: it drafts an entry
//! from the queued requests, puts the entry, and sends each thread its own outcome. If another
//! process takes the position, the leader drafts again on the new head. Once its own request is
//! answered, the leader hands its role to the first thread in the queue.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use fragmenta_format::{Catalog, Error, Result, Version};
use fragmenta_store::{Cancellation, StoreError};

use super::entry::EntryDraft;
use super::put::Put;
use super::request::{Outcome, Request};
use super::{DatabaseLog, Reservation, locked};
use crate::{Backoff, Priority};

/// A leader reserves the whole log after it has lost this many positions over at least this time,
/// so that faster processes cannot starve it.
const LOSSES_BEFORE_RESERVING: (u32, Duration) = (8, Duration::from_millis(500));

/// The maximum time that a leader waits for more requests, which bounds the added latency.
const MAX_GROUP_WAIT: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Queue {
    waiting: Vec<Member>,
    has_leader: bool,
    /// The number of members that the next leader waits for: two thirds of the threads that were
    /// committing at the last entry. The other third prepare their commits while the leader waits
    /// for the disk.
    full_size: usize,
    /// The time that the put of the last entry took.
    last_put: Duration,
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Queue({} waiting)", self.waiting.len())
    }
}

/// A queued request, and the channel to the thread that waits for its outcome.
struct Member {
    request: Request,
    owner: Sender<Message>,
    thread: ThreadId,
}

impl Member {
    fn is_of_this_thread(&self) -> bool {
        self.thread == thread::current().id()
    }
}

enum Message {
    /// Makes the receiver the leader, because its request is first in the queue.
    Lead,
    Reply(Box<Result<(Request, Outcome)>>),
}

/// The leader's role. Dropping it, even in a panic, passes the role to the next thread.
struct Lead<'a>(&'a DatabaseLog);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        let mut queue = locked(&self.0.queue);
        // A thread that has stopped waiting has already reported an unknown outcome, so its request
        // is dropped.
        let gone =
            queue.waiting.iter().take_while(|next| next.owner.send(Message::Lead).is_err()).count();
        queue.waiting.drain(..gone);
        queue.has_leader = !queue.waiting.is_empty();
    }
}

/// How one attempt at an entry ended.
enum Attempt {
    Won(Arc<Catalog>),
    /// Another entry has the position, or the put is in doubt. The leader retries on the new head.
    Lost,
    /// Nothing was put, or the put's outcome is left for the next attempt to find out.
    Undecided,
}

impl DatabaseLog {
    /// Queues `request`, leads if no other thread does, and returns the request with its outcome.
    /// For some outcomes the caller must act and then submit the request again.
    pub(super) fn submit(self: &Arc<Self>, request: Request) -> Result<(Request, Outcome)> {
        if let Some(overlay) = &self.overlay {
            return self.add_to_overlay(overlay, request);
        }
        let (owner, messages) = mpsc::channel();
        let mut queue = locked(&self.queue);
        queue.waiting.push(Member { request, owner, thread: thread::current().id() });
        if queue.waiting.len() == queue.full_size {
            self.group_is_full.notify_one();
        }
        let mut leads = !std::mem::replace(&mut queue.has_leader, true);
        drop(queue);
        loop {
            if leads && let Some(head) = self.lead(Lead(self)) {
                self.after_commit(&head);
            }
            match self.next_message(&messages)? {
                Message::Lead => leads = true,
                Message::Reply(reply) => return *reply,
            }
        }
    }

    /// Returns whether several threads of this process were committing at its last entry.
    pub fn is_busy(&self) -> bool {
        locked(&self.queue).full_size > 1
    }

    /// Waits for a message from the leader, unless this thread is cancelled.
    fn next_message(&self, messages: &Receiver<Message>) -> Result<Message> {
        let cause = loop {
            match messages.recv_timeout(Cancellation::CHECK_INTERVAL) {
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Disconnected) => {
                    break Error::internal("the committing thread panicked");
                }
                Err(RecvTimeoutError::Timeout) if Cancellation::is_overdue() => {
                    break Error::Cancelled;
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        let mut queue = locked(&self.queue);
        if let Ok(message) = messages.try_recv() {
            return Ok(message);
        }
        // A request that has left the queue is in the entry being put, so it may yet commit.
        Err(match queue.waiting.iter().position(Member::is_of_this_thread) {
            Some(index) => self.failure_of(&queue.waiting.remove(index).request, cause),
            None => self.unknown(self.last_seen().unwrap_or_default().position().next(), &cause),
        })
    }

    /// Makes attempts until one wins a position or this thread's own request is answered. Returns
    /// the new head if an attempt won.
    fn lead(self: &Arc<Self>, _lead: Lead<'_>) -> Option<Arc<Catalog>> {
        self.wait_for_group();
        let mut backoff = Backoff::new(self.environment.as_ref());
        let started = self.environment.now();
        let mut reserved: Option<(Priority, Reservation)> = None;
        let mut losses = 0;
        let mut is_first = true;
        loop {
            let mut group = self.next_group();
            let priority = reserved.as_ref().map(|(priority, _)| *priority);
            let attempt = self.attempt(&mut group, std::mem::take(&mut is_first), priority);
            let is_unsettled = group.first().is_some_and(Member::is_of_this_thread);
            locked(&self.queue).waiting.splice(0..0, group);
            match attempt {
                Attempt::Won(head) => return Some(head),
                _ if !is_unsettled => return None,
                Attempt::Undecided => continue,
                Attempt::Lost => losses += 1,
            }
            let elapsed = self.environment.elapsed(started);
            if losses % LOSSES_BEFORE_RESERVING.0 == 0 && elapsed >= LOSSES_BEFORE_RESERVING.1 {
                let priority =
                    reserved.take().map_or_else(|| self.priority(), |(priority, _)| priority);
                reserved = self.reserve(None, priority, elapsed).ok().map(|held| (priority, held));
            } else if reserved.is_none() {
                backoff.wait();
            }
        }
    }

    /// Waits for the group to fill, for at most as long as the last entry took.
    ///
    /// An entry costs two files and three syncs, however many commits it holds. Without the wait, busy threads arrive
    /// a few at a time, and spend most of their time on entries. A lone writer never waits.
    fn wait_for_group(&self) {
        let queue = locked(&self.queue);
        let longest = queue.last_put.min(MAX_GROUP_WAIT);
        let is_short = |queue: &mut Queue| queue.waiting.len() < queue.full_size;
        drop(self.group_is_full.wait_timeout_while(queue, longest, is_short));
    }

    fn next_group(&self) -> Vec<Member> {
        let waiting = &mut locked(&self.queue).waiting;
        let count = waiting.iter().take_while(|member| !member.request.is_alone).count().max(1);
        waiting.drain(..count).collect()
    }

    /// Drafts an entry and puts it. Members whose outcome is known get a reply, and the others stay
    /// in `group` for the next attempt.
    fn attempt(
        &self,
        group: &mut Vec<Member>,
        is_first: bool,
        priority: Option<Priority>,
    ) -> Attempt {
        // The first attempt assumes that the last position seen is still the head. That saves a
        // listing, and the put fails if the assumption is wrong.
        let guess = {
            let seen = locked(&self.seen);
            let is_likely = is_first && (self.store.is_remote() || !seen.has_other_writers);
            seen.catalog.clone().filter(|_| is_likely)
        };
        let is_guess = guess.is_some();
        let base = match guess.map_or_else(|| self.head(), Ok) {
            Ok(base) => base,
            Err(error) => return self.fail_leader(group, error),
        };
        let mut leases = locked(&self.seen).leases.clone();
        leases.retain(|lease| lease.table.is_some() || lease.blocks(priority));
        let mut draft = match EntryDraft::new(self, &base, leases) {
            Ok(draft) => draft,
            Err(error) => return self.fail_leader(group, error),
        };
        let outcomes =
            Vec::from_iter(group.iter_mut().map(|member| draft.add(&mut member.request)));
        let is_added = |outcome: &Result<Outcome>| matches!(outcome, Ok(Outcome::Added(_)));
        if !outcomes.iter().any(is_added) {
            if !is_guess {
                self.reply_to_all(group, outcomes);
            }
            return Attempt::Undecided;
        }

        let mut added: Vec<&mut Request> = (group.iter_mut().zip(&outcomes))
            .filter(|(_, outcome)| is_added(outcome))
            .map(|(member, _)| &mut member.request)
            .collect();
        let files = added.iter().flat_map(|request| &request.files).chain(&draft.large_edits);
        let files = Vec::from_iter(files.cloned());
        let put_started = Instant::now();
        let put =
            draft.prepare_database().map_or_else(Put::Refused, |()| self.put(&draft.entry, &files));
        let position = draft.entry.stamp.version;
        match put {
            Put::Won(floor) => {
                added.iter_mut().for_each(|request| request.in_doubt = None);
                let head = self.publish(draft, floor);
                let mut queue = locked(&self.queue);
                queue.full_size = ((group.len() + queue.waiting.len()) * 2).div_ceil(3);
                queue.last_put = put_started.elapsed();
                drop(queue);
                self.reply_to_all(group, outcomes);
                Attempt::Won(head)
            }
            Put::Lost { is_synced } => {
                added.iter_mut().filter(|_| is_synced).for_each(|request| request.files.clear());
                self.store.delete_all(&draft.large_edits).unwrap_or_default();
                Attempt::Lost
            }
            Put::InDoubt => {
                added.iter_mut().for_each(|request| request.in_doubt = Some(position));
                Attempt::Lost
            }
            Put::Refused(error) => {
                self.store.delete_all(&draft.large_edits).unwrap_or_default();
                self.after_refusal(group, error, position)
            }
            Put::Unknown(error) => {
                added.iter_mut().for_each(|request| request.in_doubt = Some(position));
                self.fail_leader(group, error)
            }
        }
    }

    /// Caches the catalog and the manifests of a committed entry, and returns the new head.
    fn publish(&self, draft: EntryDraft<'_>, floor: Version) -> Arc<Catalog> {
        let EntryDraft { mut catalog, tables, .. } = draft;
        tables.iter().for_each(|(id, edited)| self.history(*id).remember(&edited.manifest));
        catalog.mark_copied(floor.previous());
        let head = Arc::new(catalog);
        let mut seen = locked(&self.seen);
        if seen.catalog.as_ref().is_none_or(|known| known.position() <= head.position()) {
            (seen.catalog, seen.has_other_writers) = (Some(head.clone()), false);
        }
        head
    }

    /// Handles a put that certainly stored nothing. One member's file may be the cause, so each
    /// member retries in an entry of its own.
    fn after_refusal(&self, group: &mut Vec<Member>, error: Error, position: Version) -> Attempt {
        // A vacuum may just have deleted a file. The next attempt reports that as a conflict.
        let is_vacuumed = matches!(error, Error::Io(StoreError::NotFound { .. }))
            && self.head().is_ok_and(|head| head.position() >= position);
        if is_vacuumed {
            return Attempt::Undecided;
        }
        if group.len() == 1 || matches!(error, Error::Cancelled) {
            return self.fail_leader(group, error);
        }
        group.iter_mut().for_each(|member| member.request.is_alone = true);
        Attempt::Undecided
    }

    /// Fails only the first member. The error may come from this thread's cancellation, so the
    /// other members retry.
    fn fail_leader(&self, group: &mut Vec<Member>, error: Error) -> Attempt {
        self.reply(group.remove(0), Err(error));
        Attempt::Undecided
    }

    fn reply_to_all(&self, group: &mut Vec<Member>, outcomes: Vec<Result<Outcome>>) {
        for (member, outcome) in std::mem::take(group).into_iter().zip(outcomes) {
            match outcome {
                Ok(Outcome::Deferred) => group.push(member),
                outcome => self.reply(member, outcome),
            }
        }
    }

    fn reply(&self, Member { request, owner, .. }: Member, outcome: Result<Outcome>) {
        let reply = outcome.map_err(|error| self.failure_of(&request, error));
        let reply = Box::new(reply.map(|outcome| (request, outcome)));
        owner.send(Message::Reply(reply)).unwrap_or_default();
    }

    /// Returns the error to report when `error` ends `request`. If an earlier attempt may have
    /// committed the request, that is [`Error::UnknownOutcome`].
    pub(super) fn failure_of(&self, request: &Request, error: Error) -> Error {
        match request.in_doubt {
            Some(position) if !matches!(error, Error::UnknownOutcome { .. }) => {
                self.unknown(position, &error)
            }
            _ => error,
        }
    }
}
