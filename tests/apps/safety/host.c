// Embeds a JVM, as a database or an office suite does, and ends at SIGQUIT.
// Usage: host LIBJVM OPTION...
#include <dlfcn.h>
#include <jni.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static void quit(int signal) { _exit(signal); }

int main(int count, char **words) {
    jint (*create)(JavaVM **, void **, void *) = dlsym(dlopen(words[1], RTLD_NOW), "JNI_CreateJavaVM");
    JavaVMOption options[8] = {0};
    for (int at = 2; at < count; at++) options[at - 2].optionString = words[at];
    JavaVMInitArgs arguments = {JNI_VERSION_1_8, count - 2, options, JNI_FALSE};
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, (void **)&env, &arguments) != JNI_OK) return 1;
    signal(SIGQUIT, quit);
    jclass target = (*env)->FindClass(env, "safety/Target");
    jmethodID run = (*env)->GetStaticMethodID(env, target, "main", "([Ljava/lang/String;)V");
    (*env)->CallStaticVoidMethod(env, target, run, NULL);
    return 0;
}
