//! What a schedule is compiled for, and the memory budget of a run that is given none.

use std::path::Path;
use std::sync::LazyLock;

use crate::diagnostic::{Code, Error, Result, Site, byte_size};
use crate::kernels::Isa;

/// All that a schedule depends on, besides the program and its inputs. The number of threads is not part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub isa: Isa,
    /// The budget in bytes, if it is not the default.
    pub memory: Option<u64>,
    /// Off only in tests, which compare the results of both settings.
    pub optimises: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self { isa: Isa::best(), memory: None, optimises: true }
    }
}

impl Target {
    /// The budget. The system is asked only when `wanted` bytes could pass its answer.
    pub fn budget(&self, wanted: f64) -> f64 {
        const SURELY_THERE: f64 = (32 << 20) as f64;
        static DEFAULT: LazyLock<f64> = LazyLock::new(default_budget);
        match self.memory {
            Some(bytes) => bytes as f64,
            None if wanted <= SURELY_THERE => SURELY_THERE,
            None => *DEFAULT,
        }
    }

    /// Refuses work that needs more than the budget.
    pub fn afford(&self, bytes: f64, site: &Site) -> Result<()> {
        if bytes <= self.budget(bytes) { Ok(()) } else { Err(self.refusal(bytes, site)) }
    }

    /// The error for work that needs `bytes`, or in any case more than the budget.
    pub fn refusal(&self, bytes: f64, site: &Site) -> Error {
        let budget = self.budget(f64::INFINITY);
        let bytes = bytes.max(budget + 1.0);
        let needs = format!(
            "needs {} of memory, and the budget is {}",
            byte_size(bytes),
            byte_size(budget)
        );
        match site.word() {
            "" => Error::new(Code::Memory, format!("the result {needs}")),
            _ => site.error(Code::Memory, needs, "here"),
        }
    }
}

/// The share of the memory that arrays may take. The rest is for code, stacks and idle buffers.
const SHARE: f64 = 0.8;

/// The default budget in bytes: most of the least of the machine's memory, the limits of this process's
/// control group, and its `ulimit`s. It is infinite if the system reports none of them.
fn default_budget() -> f64 {
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    let limits = [physical_memory(), cgroup_limit(read), resource_limit()];
    limits.into_iter().flatten().min().map_or(f64::INFINITY, |bytes| SHARE * bytes as f64)
}

fn physical_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

/// The least memory limit of this process's control group and those above it, in version 1 or 2. See `cgroups(7)`.
///
/// `sysinfo` gives up at a group that has no memory controller, though a limit further up still holds there.
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let mounts = read(Path::new("/proc/self/mountinfo"))?;
    let names_memory = |list: &str| list.split(',').any(|name| name == "memory");
    // A line reads `36 27 0:32 ROOT MOUNT_POINT OPTIONS - TYPE SOURCE OPTIONS`.
    let limit_under = |mount: &str| {
        let (place, system) = mount.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let (root, mount_point) = (place.next()?, Path::new(place.next()?));
        let (is_version_2, file) = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => (true, "memory.max"),
            ["cgroup", _, options] if names_memory(options) => (false, "memory.limit_in_bytes"),
            _ => return None,
        };
        // A line reads `ID:CONTROLLERS:PATH`, and version 2 lists no controllers.
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_version_2 { controllers.is_empty() } else { names_memory(controllers) })
                .then_some(Path::new(path))
        })?;
        // In a container, the mount may be all that can be seen of the group.
        let below = own.strip_prefix(root).unwrap_or(Path::new(""));
        let limit = |group: &Path| read(&mount_point.join(group).join(file))?.trim().parse().ok();
        below.ancestors().filter_map(limit).min()
    };
    mounts.lines().filter_map(limit_under).min()
}

/// What `ulimit -v` and `ulimit -d` leave for arrays.
#[cfg(unix)]
fn resource_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    // Address space also goes to the program's code, and to a stack and a glibc arena for each thread.
    const CODE: u64 = 96 << 20;
    const THREAD: u64 = 66 << 20;
    let reserved = CODE + THREAD * (crate::kernels::Threads::new(None).count() as u64 - 1);
    let address_space =
        getrlimit(Resource::As).current.map(|limit| limit - reserved.min(limit / 2));
    address_space.into_iter().chain(getrlimit(Resource::Data).current).min()
}

#[cfg(not(unix))]
fn resource_limit() -> Option<u64> {
    None
}

#[test]
fn the_least_limit_of_a_control_group_and_its_ancestors_holds() {
    let limit = |groups: &str, mounts: &str, limits: &[(&str, &str)]| {
        let own = [("/proc/self/cgroup", groups), ("/proc/self/mountinfo", mounts)];
        cgroup_limit(|path| {
            let found = own.iter().chain(limits).find(|file| Path::new(file.0) == path);
            found.map(|file| format!("{}\n", file.1))
        })
    };
    // Slurm limits the job, and the task's own group has no controller.
    let unified = "30 23 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw";
    let job = [("/cg/job/memory.max", "3000"), ("/cg/job/step/memory.max", "max")];
    assert_eq!(limit("0::/job/step/task", unified, &job), Some(3000));
    assert_eq!(limit("0::/other", unified, &job), None);

    let split =
        "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 / /m rw - cgroup cgroup rw,memory";
    let nested = [
        ("/m/memory.limit_in_bytes", "9223372036854771712"),
        ("/m/a/memory.limit_in_bytes", "5000"),
        ("/m/a/b/memory.limit_in_bytes", "4000"),
    ];
    assert_eq!(limit("5:cpu:/\n4:memory:/a/b\n0::/", split, &nested), Some(4000));

    // Docker mounts the container's group as the top.
    let docker = "40 36 0:36 /docker/1f /m ro - cgroup cgroup rw,memory";
    assert_eq!(
        limit("4:memory:/docker/1f", docker, &[("/m/memory.limit_in_bytes", "70")]),
        Some(70)
    );
}
