package java.ajaxtrace;

import java.lang.ref.WeakReference;
import java.util.List;

/** Kotlin's coroutines. A continuation works for the call that made it, on whichever dispatcher. */
@Integration(packages = {"kotlin.", "kotlinx."})
final class Kotlin {
    private static final String SUBJECT = "the requests and the ends of suspend functions";
    private static final String INTERNAL = "kotlin/coroutines/jvm/internal/";
    private static final String CONTINUATION = INTERNAL + "BaseContinuationImpl";
    private static final String CHANNEL = "kotlinx/coroutines/channels/BufferedChannel";

    private final Owners owners;
    private final Coroutines coroutines;
    private final Type failure = new Type("kotlin/Result$Failure");
    private final Type channel = new Type(CHANNEL);
    private final Getter outer = new Getter("this$0");

    /** By channel, the last to wait on it, if only its own request has used it. */
    private final Identities<WeakReference<Object>> receivers = new Identities<>(null);

    Kotlin(Integrations all) {
        owners = all.owners;
        coroutines = all.coroutines;
        addContinuations(all.library("Kotlin", CONTINUATION, SUBJECT).newVariant());
        addChannels(all.library("kotlinx.coroutines", CHANNEL, "the requests of work that comes through channels").newVariant());
    }

    private void addContinuations(List<Hook> hooks) {
        hooks.add(new Hook.Passive(SUBJECT, CONTINUATION, "<init>", "(") {
            @Override
            Scope enter(final Track track, Object self, final Object completion, Object second) {
                return !Tasks.isInFlow(track) ? null : new Scope() {
                    @Override
                    public void exit(Object made, boolean threw) {
                        if (made != null && Tasks.isInFlow(track)) {
                            coroutines.made(track, made, completion);
                        }
                    }
                };
            }
        });
        // A dispatcher's task names whoever resumed it, and not its owner.
        hooks.add(new Hook.Passive(SUBJECT, CONTINUATION, "resumeWith", "(") {
            @Override
            Scope enter(Track track, Object self, Object result, Object second) {
                takeFailure(track);
                coroutines.goesOn(self, failure.has(result));
                return Owners.workFor(Session.existingTrack(), owners.of(self), true);
            }
        });
        // That method goes on with each caller in a loop, and calls this for debuggers.
        hooks.add(new Hook.Passive(SUBJECT, INTERNAL + "DebugProbesKt", "probeCoroutineResumed", "(") {
            @Override
            Scope enter(Track track, Object self, Object continuation, Object second) {
                coroutines.goesOn(continuation, takeFailure(track));
                return null;
            }
        }.evenIfStatic());
        // The loop passes a failure to the next caller in a local, which no hook can read.
        hooks.add(new Hook.Passive(SUBJECT, "kotlin/ResultKt", "createFailure", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (Tasks.isInFlow(track)) {
                    track.hasFailure = isCalledByLoop();
                }
                return null;
            }
        }.evenIfStatic());
    }

    private static boolean takeFailure(Track track) {
        boolean hasFailure = track != null && track.hasFailure;
        if (hasFailure) {
            track.hasFailure = false;
        }
        return hasFailure;
    }

    private static boolean isCalledByLoop() {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String name = frame.getClassName();
            if (!name.startsWith("java.ajaxtrace.") && !name.equals("kotlin.ResultKt")) {
                return name.equals(CONTINUATION.replace('/', '.'));
            }
        }
        return false;
    }

    /** What a coroutine takes from a channel is anybody's work, unless only its own request uses that. */
    private void addChannels(List<Hook> hooks) {
        hooks.add(owners.making(CHANNEL));
        hooks.add(new Hook.Passive(SUBJECT, CHANNEL, "send|trySend-JP2dKIU", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Cause owner = owners.of(self);
                if (owner != null && Tasks.isInFlow(track) && track.top.life() != owner.life && track.top.life() != Life.NONE) {
                    WeakReference<Object> waiting = receivers.remove(self);
                    disown(self);
                    disown(waiting == null ? null : waiting.get());
                }
                return null;
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CHANNEL, "receive|receiveCatching-JP2dKIU", "(") {
            @Override
            Scope enter(Track track, Object self, Object continuation, Object second) throws Exception {
                Object queue = channel.has(self) ? self : outer.get(self);
                Cause owner = owners.of(queue);
                if (!Tasks.isInFlow(track) || track.top.root.function == Path.OWN) {
                    return null;
                } else if (owner != null && owner.life == track.top.life()) {
                    receivers.put(queue, new WeakReference<>(continuation));
                } else {
                    disown(continuation);
                    Tasks.disown(track);
                }
                return null;
            }
        }.also(CHANNEL + "$BufferedChannelIterator", "hasNext", "(").reads(CHANNEL + "$BufferedChannelIterator", outer));
    }

    private void disown(Object object) {
        if (object != null) {
            owners.assign(object, null);
        }
    }
}
