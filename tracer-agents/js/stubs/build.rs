fn main() {
    // A worker's end unloads its addons, and the sender's thread may still be running this one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The C compiler's start-up files would tie it to the C library of the machine that built it.
    println!("cargo::rustc-cdylib-link-arg=-nostartfiles");
}
