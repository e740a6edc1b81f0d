//! How much memory rewriting may take. A JVM that reaches the cap on its metaspace throws
//! `OutOfMemoryError` at the application, or exits.

use tracer_common::protocol::control::Limits;

use crate::{
    error::{Error, Result},
    jni::{Env, Object},
    jvmti::Method,
};

pub const NO_ROOM: &str = "there is no room for their probes under -XX:MaxMetaspaceSize, \
                           -XX:CompressedClassSpaceSize or the JVM's cgroup; raise that limit, or \
                           select fewer classes with --java-include";

/// Less than a third of what a class costs is in the compressed class space.
const CLASS_SPACE_SHARE: i64 = 3;
/// JDK 8 frees old versions of classes only at a full collection. From this JDK on they go soon
/// after each batch, and under a third of the cost stays.
const FREES_SOON: u16 = 17;
const LASTING_SHARE: i64 = 3;
const UNLIMITED: i64 = i64::MAX / 2;

/// The bytes of metaspace that one retransformation takes, from above. HotSpot parses the class
/// anew, and merges the two pools into a third.
pub fn cost(constants: usize, code_bytes: impl Iterator<Item = usize>) -> i64 {
    (3000 + 48 * constants + code_bytes.map(|bytes| 320 + 3 * bytes).sum::<usize>()) as i64
}

pub fn cost_of_loaded(constants: usize, methods: &[Method]) -> i64 {
    cost(constants, methods.iter().map(|method| method.code_bytes))
}

/// Reads how full the metaspace is. It belongs to the agent's thread.
#[derive(Clone, Copy)]
pub struct Gauge {
    env: Env,
    limits: Limits,
    /// The JVM's memory pools, if there is a cap.
    pools: Option<Object>,
    /// What is left to the application.
    reserve: i64,
}

impl Gauge {
    pub fn new(env: Env, limits: Limits) -> Result<Self> {
        let mut gauge = Self { env, limits, pools: None, reserve: 0 };
        if let Some(cap) = limits.metaspace.or(limits.class_space) {
            let pools = memory_pools(env).map_err(|_| {
                let cause = "its metaspace has a cap, and it lacks the module java.management, \
                             which tells how full that is";
                Error::with_help(cause, "add the module to its image, or remove the cap")
            })?;
            gauge.pools = pools;
            gauge.reserve = (gauge.room() / 2).clamp(0, cap as i64 / 5);
        }
        Ok(gauge)
    }

    /// There is none if it cannot be read, as when the heap is full.
    fn room(self) -> i64 {
        let Some(pools) = self.pools else { return UNLIMITED };
        let rooms = self.env.elements(pools, |pool| self.room_in(pool));
        rooms.map_or(0, |rooms| rooms.into_iter().min().unwrap_or(0))
    }

    fn room_in(self, pool: Object) -> Result<i64> {
        let (cap, share) = match self.env.text_field(pool, c"name")?.as_deref() {
            Some("Metaspace") => (self.limits.metaspace, 1),
            Some("Compressed Class Space") => (self.limits.class_space, CLASS_SPACE_SHARE),
            _ => (None, 0),
        };
        let Some(cap) = cap else { return Ok(UNLIMITED) };
        let usage = self.env.get(pool, c"getUsage", c"()Ljava/lang/management/MemoryUsage;")?;
        Ok(share * (cap as i64 - self.env.get_number(usage.ok_or("no usage")?, c"getCommitted")?))
    }

    pub fn spare(self) -> i64 {
        self.room() - self.reserve
    }

    /// Whether there is still room for what was planned. The application may have grown since, so
    /// this may take half of the reserve.
    pub fn allows(self, cost: i64) -> bool {
        self.room() - cost >= self.reserve / 2
    }
}

/// `ManagementFactory`'s own way to them loads hundreds of classes.
fn memory_pools(env: Env) -> Result<Option<Object>> {
    env.find_class("java/lang/management/ManagementFactory")?;
    let helper = env.find_class("sun/management/ManagementFactoryHelper")?;
    let pools = env.call_static(helper, c"getMemoryPoolMXBeans", "Ljava/util/List;", &[])?.object;
    env.get(pools.ok_or("no pools")?, c"toArray", c"()[Ljava/lang/Object;")
}

/// What has been promised of the room that there is.
pub struct Ledger {
    /// The gauge's last reading, less what has been taken since.
    pub spare: i64,
    /// What restoring the classes will take.
    owed: i64,
    /// Of the cgroup's room, which is read only once.
    allowance: i64,
    frees_soon: bool,
    /// The classes that found no room and have not been reported.
    pub left_out: Vec<String>,
}

impl Ledger {
    pub fn new(gauge: Gauge, jdk: u16) -> Self {
        let allowance = gauge.limits.memory.map_or(UNLIMITED, |room| room as i64 / 4);
        let frees_soon = jdk >= FREES_SOON;
        Self { spare: gauge.spare(), owed: 0, allowance, frees_soon, left_out: Vec::new() }
    }

    /// What stays of a retransformation's cost once its batch is over.
    pub fn lasting(&self, cost: i64) -> i64 {
        if self.frees_soon { cost / LASTING_SHARE } else { cost }
    }

    /// Whether there is room for `now`, and for the restoring of one more class.
    pub fn has_room(&self, now: i64, restoring: i64) -> bool {
        now + restoring <= (self.spare - self.owed).min(self.allowance)
    }

    pub fn take(&mut self, now: i64, restoring: i64) {
        self.spare -= now;
        self.owed += restoring;
        self.allowance -= now + restoring;
    }
}
