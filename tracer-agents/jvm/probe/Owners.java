package java.ajaxtrace;

/**
 * Objects that run many times, such as a subscriber, each with the call under which it was made.
 *
 * <p>When one runs, the thread works for its owner, or for nobody if it has none, and never for
 * whoever called it. Ownership ends with the request, or what one request made for all would be that
 * request's for ever.
 */
final class Owners {
    private static final String SUBJECT = Tasks.SUBJECT;

    /** Made when it is first needed, as most programs have no such library. */
    private volatile Identities<Cause> owners;

    void assign(Object object, Cause owner) {
        if (owners == null) {
            makeRoom();
        }
        owners.put(object, owner);
    }

    private synchronized void makeRoom() {
        owners = owners != null ? owners : new Identities<Cause>("the requests of some " + SUBJECT, Budget.limit() / 4) {
            @Override
            boolean isStale(Cause owner, boolean isFull) {
                return owner.life.isForgotten() || isFull && owner.life.isOld();
            }
        };
    }

    /** May return null. */
    Cause of(Object object) {
        Identities<Cause> known = owners;
        return known == null ? null : known.get(object);
    }

    /** The owner of what the thread makes now, or null. The track may be null. */
    static Cause current(Track track) {
        return Tasks.isInFlow(track) && track.top.life() != Life.NONE ? track.cause() : null;
    }

    /**
     * Makes the thread work for an owner, which may be null, as may the track and the result. An
     * object's last step cannot make it anybody's for ever, so it may come after the request's end.
     */
    static Path workFor(Track track, Cause owner, boolean isLastStep) {
        Life life = Tasks.isInFlow(track) ? track.top.life() : Life.NONE;
        if (owner == null) {
            return life == Life.NONE ? null : track.takeUp(Cause.UNKNOWN);
        } else if (owner.life == life && life != Life.NONE) {
            return null;
        }
        boolean hasEnded = isLastStep ? owner.life.isForgotten() : owner.life.isOver();
        if (hasEnded && !Tasks.isInFlow(track)) {
            // It is work that no request brings, such as a WebSocket's.
            return null;
        }
        return Tasks.takeUp(track, hasEnded && owner.token != 0 ? Cause.UNKNOWN : owner);
    }

    /** A hook on a method that subscribes and does not wait, whose objects get a life of their own. */
    static Hook subscribing(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Cause caller = current(track);
                return caller == null ? null : track.takeUp(new Cause(caller.token, caller.life.inner()));
            }
        };
    }

    /** A hook on a source into which anybody may emit. Such a subscription to it is nobody's work. */
    static Hook sharing(String owner, String method, String descriptorPrefix) {
        return new Hook.Passive(SUBJECT, owner, method, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                if (Tasks.isInFlow(track) && track.top.life().isInner()) {
                    track.top.life().forget();
                }
                return null;
            }
        };
    }

    /** A hook on a class's constructors. */
    Hook making(String owner) {
        return new Hook.Passive(SUBJECT, owner, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return assigning(current(track));
            }
        };
    }

    /** For a constructor's hook. The owner, and the result, may be null. */
    Hook.Scope assigning(final Cause owner) {
        return owner == null ? null : new Hook.Scope() {
            @Override
            public void exit(Object made, boolean threw) {
                // A superclass's constructor may have been here.
                if (made != null && of(made) == null) {
                    assign(made, owner);
                }
            }
        };
    }

    /** A hook on a method that is passed a message, which may have been held back. */
    Hook handling(String owner, String method) {
        return new Hook.Passive(SUBJECT, owner, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object message, Object second) {
                Cause request = of(message);
                return request == null ? null : workFor(track, request, true);
            }
        };
    }

    /** A hook on methods by which their receiver runs. */
    Hook running(String owner, String methods, final boolean isLastStep) {
        return new Hook.Passive(SUBJECT, owner, methods, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                return workFor(track, of(self), isLastStep);
            }
        };
    }
}
