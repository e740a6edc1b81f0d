package java.ajaxtrace;

import java.util.List;

/** The kernel sees only carriers, so a virtual thread borrows its carrier's position. */
@Integration
final class Mounts {
    private static final String SUBJECT = "the syscalls of virtual threads";
    private static final String VIRTUAL = "java/lang/VirtualThread";

    Mounts(Integrations all) {
        Library library = all.partOfJdk(VIRTUAL, SUBJECT);
        library.isWanted = all.watchesSyscalls;
        List<Hook> hooks = library.newVariant();
        final Hook.Scope unmounted = new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                unmount(Session.existingTrack());
            }
        };
        hooks.add(new Hook(SUBJECT, VIRTUAL, "runContinuation", "(") {
            @Override
            Scope enter(Track carrier, Object thread, Object first, Object second) {
                Track track = Session.trackOf(thread);
                if (track != null && carrier.position != null) {
                    track.mount(carrier.position);
                    tell(track, true);
                }
                return unmounted;
            }
        }.since(21));
        hooks.add(new Hook.Passive(SUBJECT, VIRTUAL, "afterYield", "(") {
            @Override
            Scope enter(Track carrier, Object thread, Object first, Object second) {
                unmount(carrier);
                tell(Session.trackOf(thread), false);
                return null;
            }
        }.since(21));
    }

    /** The carrier may write the record, since the virtual thread cannot run meanwhile. */
    private static void tell(Track track, boolean isMounted) {
        if (track != null && track.live && track.top != null) {
            Notes.mounted(track.records, Clock.now(), isMounted);
        }
    }

    private static void unmount(Track carrier) {
        if (carrier != null && carrier.position != null) {
            carrier.mount(carrier.position);
        }
    }
}
