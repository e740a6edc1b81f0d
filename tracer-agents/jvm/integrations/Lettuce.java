package java.ajaxtrace;

import java.util.Collection;
import java.util.Collections;
import java.util.List;

/** Lettuce 6 and 7, whose three APIs all write a command to an endpoint. No key or value is read. */
@Integration(packages = "io.lettuce.")
final class Lettuce {
    private static final String SUBJECT = "Redis commands by Lettuce";
    private static final String PACKAGE = "io/lettuce/core/protocol/";
    private static final String ENDPOINT = PACKAGE + "DefaultEndpoint";

    /** By the command as it was written, which is often the wrapper of another. */
    private final Identities<Outgoing.Attempt> commands = new Identities<>("some " + SUBJECT, Budget.limit() / 32);

    private final Outgoing outgoing;
    private final Getter channel = new Getter("channel");
    private final Getter remote = new Getter("remoteAddress");
    private final Getter kind = new Getter("getType");
    private final Getter output = new Getter("getOutput");
    private final Getter hasError = new Getter("hasError");

    Lettuce(Integrations all) {
        outgoing = all.outgoing;
        List<Hook> hooks = all.library("Lettuce", ENDPOINT, SUBJECT).newVariant();
        hooks.add(new Hook.Passive(SUBJECT, ENDPOINT, "write", "(") {
            @Override
            Scope enter(Track track, Object self, Object written, Object second) throws Exception {
                if (Tasks.isInFlow(track)) {
                    send(track, self, written instanceof Collection ? (Collection<?>) written : Collections.singleton(written));
                }
                return null;
            }
        }.reads(ENDPOINT, channel).reads("io/netty/channel/Channel", remote).reads(PACKAGE + "RedisCommand", kind, output));
        hooks.add(ending("complete", "()", false).reads("io/lettuce/core/output/CommandOutput", hasError));
        hooks.add(ending("completeExceptionally|cancel", "(", true));
        hooks.add(Outgoing.waiting(SUBJECT, "io/lettuce/core/internal/Futures", "awaitOrCancel|awaitAll").evenIfStatic());
    }

    private void send(Track track, Object endpoint, Collection<?> written) throws Exception {
        for (Object command : written) {
            // A cluster writes it again to the node that it has moved to.
            if (commands.get(command) == null) {
                Object type = kind.get(command);
                String name = type instanceof Enum ? ((Enum<?>) type).name() : "(custom)";
                commands.put(command, outgoing.new Attempt(track.handOff(), false, 0, name, remote.get(channel.get(endpoint))));
            }
        }
    }

    private Hook ending(String methods, String descriptorPrefix, final boolean failed) {
        return new Hook.Passive(SUBJECT, PACKAGE + "AsyncCommand", methods, descriptorPrefix) {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Outgoing.Attempt attempt = commands.get(self);
                if (attempt != null && commands.replace(self, attempt, null)) {
                    attempt.completed(failed || Boolean.TRUE.equals(hasError.get(output.get(self))));
                }
                return null;
            }
        }.also(PACKAGE + "CommandWrapper", methods, descriptorPrefix).also(PACKAGE + "Command", methods, descriptorPrefix);
    }
}
