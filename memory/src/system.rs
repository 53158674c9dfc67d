//! How much memory the operating system lets this process use.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// The least of the machine's memory, the limits of the process's control groups, and its resource limits, in bytes.
/// `None` if the system does not tell.
pub fn process_memory() -> Option<u64> {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(|| {
        let mut system = System::new().ok()?;
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let group = sysinfo::get_current_pid().ok().and_then(|pid| {
            let process = ProcessesToUpdate::Some(&[pid]);
            let nothing = ProcessRefreshKind::nothing().without_tasks();
            system.refresh_processes_specifics(process, false, nothing);
            Some(system.process(pid)?.cgroup_limits()?.total_memory)
        });
        let machine = Some(system.total_memory()).filter(|bytes| *bytes > 0)?;
        Some(group.into_iter().chain(resource_limits()).fold(machine, u64::min))
    });
    *BYTES
}

#[cfg(unix)]
fn resource_limits() -> impl Iterator<Item = u64> {
    let resources = [rlimit::Resource::AS, rlimit::Resource::DATA];
    resources.into_iter().filter_map(|resource| resource.get().ok()).map(|(soft, _)| soft)
}

#[cfg(not(unix))]
fn resource_limits() -> impl Iterator<Item = u64> {
    std::iter::empty()
}
