// A native thread that visits the JVM once, as a driver's does for a callback, and then works on.
#include <jni.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <unistd.h>

static JavaVM *vm;
static jclass visited;
static sem_t has_left;

static void *work(void *unused) {
    JNIEnv *env;
    (*vm)->AttachCurrentThread(vm, (void **)&env, NULL);
    (*env)->CallStaticVoidMethod(env, visited, (*env)->GetStaticMethodID(env, visited, "job", "()V"));
    (*vm)->DetachCurrentThread(vm);
    sem_post(&has_left);
    do (void)access("/of-the-visitor", F_OK);
    while (usleep(1000) == 0);
    return unused;
}

JNIEXPORT void JNICALL Java_safety_Visited_visit(JNIEnv *env, jclass type) {
    pthread_t thread;
    (*env)->GetJavaVM(env, &vm);
    visited = (*env)->NewGlobalRef(env, type);
    sem_init(&has_left, 0, 0);
    pthread_create(&thread, NULL, work, NULL);
    sem_wait(&has_left);
}
