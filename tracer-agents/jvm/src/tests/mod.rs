//! Runs the agent with the integration `Hooked.java`, in a JVM within the test's own process.

use std::{
    env,
    ffi::{CString, c_void},
    fs,
    io::{BufRead, BufReader},
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    process::Command,
    ptr::null_mut,
};

use jni_sys::{JNI_VERSION_1_6, JavaVM, JavaVMInitArgs, JavaVMOption};
use testbed::fixtures;
use tracer_classfile::agent::{Integration, class_files};
use tracer_common::protocol::{
    batch::tag::{ENTER, RESUME, RETURN, SUSPEND},
    control::{Message, Settings},
};

use crate::{
    classes,
    error::Result,
    fitting,
    helper::{self, Helper},
    hooks::Hooks,
    jni::{Env, Vm},
    jvmti::Jvmti,
    lease::Lease,
    loaded::Classes,
    natives,
    rewriter::Rewriter,
    room::{Gauge, Ledger},
    selection::Selection,
};

const TEST: &str = "tests::hooks_match_subtypes_see_and_replace_arguments_and_suspend_on_every_jdk";
/// A process can have only one JVM, so the test runs itself again for each, with these set.
const LIBRARY: &str = "AJAXTRACE_TEST_LIBJVM";
const CLASSES: &str = "AJAXTRACE_TEST_CLASSES";

const SEEN: &str = "\
new(null, 0.5, old) Label
sides(Square, null, null) 4
sides(Cube, null, null) 12
outer(Label, null, serif) measure(1, 1099511627776, 1.5) 1099511627788
null
encode(null, 7, null) byte[]
encode(null, -1, null) threw
";

#[test]
fn hooks_match_subtypes_see_and_replace_arguments_and_suspend_on_every_jdk() -> Result<()> {
    if let (Ok(library), Ok(classes)) = (env::var(LIBRARY), env::var(CLASSES)) {
        return run_hooked(start_jvm(&library, &classes)?, classes.as_ref());
    }
    let classes = tempfile::tempdir()?;
    let sources = [files_in("probe")?, files_in("src/tests")?].concat();
    let compiled = Command::new(fixtures::jdk_tool(17, "javac"))
        .args(["--release", "8", "-encoding", "UTF-8", "-nowarn", "-d"])
        .arg(classes.path())
        .args(sources.iter().filter(|file| file.extension() == Some("java".as_ref())))
        .status()?;
    assert!(compiled.success());

    for java in [8, 11, 17, 21, 25].map(|jdk| fixtures::jdk_tool(jdk, "java")) {
        let home = java.canonicalize()?.with_file_name("..");
        let folders = ["lib", "jre/lib/amd64"].map(|it| home.join(it).join("server/libjvm.so"));
        let library = folders.into_iter().find(|it| it.exists()).ok_or("no libjvm.so")?;
        let mut again = Command::new(env::current_exe()?);
        again.args(["--exact", TEST]).env(LIBRARY, library).env(CLASSES, classes.path());
        let said = String::from_utf8(again.output()?.stdout)?;
        assert!(said.contains("ok. 1 passed"), "{}: {said}", java.display());
    }
    Ok(())
}

fn files_in(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn start_jvm(library: &str, classes: &str) -> Result<Vm> {
    type Create =
        unsafe extern "system" fn(&mut *mut JavaVM, &mut *mut c_void, &JavaVMInitArgs) -> i32;
    let texts = [CString::new(format!("-Djava.class.path={classes}"))?, c"-Xverify:all".into()];
    let option = |text: &CString| JavaVMOption {
        optionString: text.as_ptr().cast_mut(),
        extraInfo: null_mut(),
    };
    let mut options = texts.each_ref().map(option);
    let arguments = JavaVMInitArgs {
        version: JNI_VERSION_1_6,
        nOptions: options.len() as i32,
        options: options.as_mut_ptr(),
        ignoreUnrecognized: false,
    };
    let (library, mut vm, mut env) = (CString::new(library)?, null_mut(), null_mut());
    // SAFETY: the texts are C strings, and JNI specifies that function's parameters.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        let create = libc::dlsym(library, c"JNI_CreateJavaVM".as_ptr());
        let create = std::mem::transmute::<*mut c_void, Option<Create>>(create).ok_or("no JVM")?;
        assert_eq!(create(&mut vm, &mut env, &arguments), 0);
        Ok(Vm::new(vm))
    }
}

fn run_hooked(vm: Vm, folder: &Path) -> Result<()> {
    extern "system" fn on_vm_death(_: Jvmti, _: Env) {}
    let env = vm.env().ok_or("no JNI")?;
    let call = |class: &str, name| -> Result<String> {
        let text = env.call_static(env.find_class(class)?, name, "Ljava/lang/String;", &[])?;
        env.text(text.object.ok_or("null")?)
    };
    assert_eq!(call("shapes/Shapes", c"before")?, "4");

    let mut own = files_in(folder.join("java/ajaxtrace"))?;
    own.retain(|file| {
        file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"Hooked"))
    });
    let own: Vec<_> = own.iter().map(fs::read).collect::<std::io::Result<_>>()?;
    let integrations = Vec::from_iter(own.iter().filter_map(|it| Integration::of(it).unwrap()));
    let jvmti = Jvmti::new(
        vm,
        classes::on_class_file,
        on_vm_death,
        [crate::monitors::on_contended, crate::monitors::on_entered],
    )?;
    helper::install(env, own.iter().map(Vec::as_slice).chain(class_files().map(|it| it as &[u8])))?;
    natives::register(env, jvmti)?;

    let sockets = tempfile::tempdir()?;
    let listener = UnixListener::bind(sockets.path().join("lease"))?;
    let outbox = Lease::connect(&listener.local_addr()?)?.outbox;
    let settings = Settings { replaces_default: true, one_in: 1, ..Settings::default() };
    let (helper, gauge) = (Helper::find(env)?, Gauge::new(env, settings.limits)?);
    helper.set_heap_budget(&settings)?;
    let mut hooks = Hooks::new(helper.prepare(&settings, integrations.leak())?, outbox.clone());
    fitting::check_jdk(env, &mut hooks);
    let ledger = Ledger::new(gauge, jvmti.major_version());
    let rewriter = Rewriter::new(Selection::new(&settings), false, hooks, ledger, outbox.clone());
    Classes { env, jvmti, gauge }.begin(rewriter, &outbox, || Ok(()))?;
    helper.start()?;

    assert_eq!(call("shapes/Shapes", c"after")?, "4 12 2 new 1099511627788 4");
    let hooked = helper::class_name("Hooked");
    assert_eq!(call(&hooked, c"log")?, SEEN);
    let tags = [ENTER, ENTER, SUSPEND, RESUME, SUSPEND, RETURN, RESUME, RETURN];
    assert_eq!(
        call(&hooked, c"suspendTwice")?,
        tags.map(|tag| format!("{tag} ")).concat() + "true"
    );
    let [wrong_type] = &helper.skips(0)?[..] else { panic!("not one skip") };
    assert!(wrong_type.reason.ends_with("ClassCastException"), "{wrong_type:?}");

    outbox.send(&Message::Restored);
    let messages = BufReader::new(listener.accept()?.0)
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()));
    let causes = messages.map_while(|message| match message.unwrap() {
        Message::Skipped(it) => Some(format!("{}: {}", it.name, it.reason.split(';').next()?)),
        _ => None,
    });
    let mut causes: Vec<_> = causes.collect();
    causes.sort();
    let off = |lost, library, lack| {
        format!(
            "{lost}: the hooks for this release of {library} are off, as it has no shapes.Shapes${lack}"
        )
    };
    assert_eq!(
        causes,
        [off("solids", "Solids", "Shape.faces"), off("widths", "Widths", "Label.measure")]
    );
    Ok(())
}
