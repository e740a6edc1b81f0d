//! Has the JVM load classes anew, so that they lose nothing by it.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tracer_classfile::{ACC_STATIC, Parameter, ParameterNames};

use crate::{
    error::{Error, Result},
    jni::Object,
    jvmti::Method,
    loaded::{Classes, Loaded},
    room,
};

/// Each retransformation stops the JVM, for longer the more classes it has.
const CLASSES_PER_PAUSE: usize = 64;
/// The first JDK whose retransformations keep the names of parameters.
const KEEPS_PARAMETER_NAMES: u16 = 19;

/// The classes that we are retransforming now, by internal name. It is never held across a call
/// into the JVM.
static BATCH: Mutex<BTreeMap<String, ParameterNames>> = Mutex::new(BTreeMap::new());

fn batch() -> MutexGuard<'static, BTreeMap<String, ParameterNames>> {
    BATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_ours(internal_name: &str) -> bool {
    batch().contains_key(internal_name)
}

/// The class file with what the JVM left out of it, or `None` if that is nothing.
pub fn make_whole(internal_name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let batch = batch();
    let names = batch.get(internal_name).filter(|names| !names.0.is_empty())?;
    // The JVM refuses a class that is cut short, and keeps the one that it has.
    names.add_to(bytes).unwrap_or_else(|_| Some(bytes.iter().copied().take(8).collect()))
}

/// A linked class, with what must be known before it is retransformed.
pub struct Examined {
    pub loaded: Loaded,
    pub cost: i64,
    pub methods: Vec<Method>,
    may_lose_names: bool,
    names: ParameterNames,
}

pub enum Failure {
    NoRoom,
    Refused(String),
}

/// The classes that stay as they are, by name.
pub type Failures = Vec<(String, Failure)>;

impl Classes {
    pub fn examine(self, loaded: &Loaded) -> Result<Examined> {
        let (methods, constants) = (self.link(loaded.class)?, self.jvmti.constants(loaded.class)?);
        Ok(Examined {
            loaded: loaded.clone(),
            cost: room::cost_of_loaded(constants.count, &methods),
            methods,
            may_lose_names: self.jvmti.major_version() < KEEPS_PARAMETER_NAMES
                && constants.texts.iter().any(|text| text == ParameterNames::ATTRIBUTE),
            names: ParameterNames::default(),
        })
    }

    /// This loads classes, so it cannot wait for the load hook: JDK 8 would take each of those for
    /// the one that is being retransformed.
    pub fn save_names(self, examined: &mut Examined) -> Result<()> {
        let class = examined.loaded.class;
        let methods = examined.methods.iter().filter(|method| method.name != "<clinit>");
        for method in methods.filter(|_| examined.may_lose_names) {
            let parameters = self.env.scoped(|| self.parameters(class, method)).map_err(|_| {
                format!(
                    "this JDK would erase the names of its parameters, and those of {} cannot be \
                     read to keep them; JDK {KEEPS_PARAMETER_NAMES} and later keep them",
                    method.name
                )
            })?;
            let key = (method.name.clone(), method.descriptor.clone());
            examined.names.0.extend(parameters.map(|parameters| (key, parameters)));
        }
        Ok(())
    }

    /// As the class file gave them, or `None` if it did not.
    fn parameters(self, class: Object, method: &Method) -> Result<Option<Vec<Parameter>>> {
        let env = self.env;
        let member = env.reflect(class, method.id, method.access & ACC_STATIC != 0)?;
        let read = |parameter| {
            let access = env.int_field(parameter, c"modifiers")? as u16;
            Ok(Parameter { name: env.text_field(parameter, c"name")?, access })
        };
        let array = env.get(member, c"getParameters0", c"()[Ljava/lang/reflect/Parameter;")?;
        array.map(|array| env.elements(array, read)).transpose()
    }

    pub fn retransform(self, classes: Vec<Examined>) -> Failures {
        let mut failures = Vec::new();
        let mut waiting = classes.into_iter().peekable();
        while waiting.peek().is_some() {
            let mut group = Vec::new();
            // The hook knows a class by its name, which one in another loader may have too.
            while group.len() < CLASSES_PER_PAUSE
                && let Some(next) = waiting.peek_mut()
                && let Entry::Vacant(entry) = batch().entry(next.loaded.internal_name.clone())
            {
                entry.insert(std::mem::take(&mut next.names));
                group.extend(waiting.next());
            }
            if self.all_or_none(&group).is_err() {
                for class in group.chunks(1) {
                    let failure = self.all_or_none(class).err();
                    failures.extend(failure.map(|it| (class[0].loaded.name.clone(), it)));
                }
            }
            batch().clear();
        }
        failures
    }

    fn all_or_none(self, group: &[Examined]) -> std::result::Result<(), Failure> {
        if !self.gauge.allows(group.iter().map(|class| class.cost).sum()) {
            return Err(Failure::NoRoom);
        }
        let classes: Vec<Object> = group.iter().map(|class| class.loaded.class).collect();
        let refused = |error: Error| {
            Failure::Refused(format!("the JVM would not redefine it ({})", error.cause))
        };
        self.jvmti.retransform(&classes).map_err(refused)
    }
}
