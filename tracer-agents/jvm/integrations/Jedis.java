package java.ajaxtrace;

import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;

/** Jedis 4 and later. A connection's replies come in the order of its commands. No key or value is read. */
@Integration(packages = "redis.clients.")
final class Jedis {
    private static final String SUBJECT = "Redis commands by Jedis";
    private static final String PACKAGE = "redis/clients/jedis/";
    private static final String CONNECTION = PACKAGE + "Connection";

    /** In one pipeline. The replies to further commands find none waiting. */
    private static final int MAX_WAITING = 10_000;

    /** By connection, which one thread uses at a time. */
    private final Identities<Queue<Outgoing.Attempt>> waiting = new Identities<>("some " + SUBJECT);

    private final Outgoing outgoing;
    private final Getter command = new Getter("getCommand");
    private final Getter name = new Getter("getRaw");
    private final Getter socket = new Getter("socket");

    Jedis(Integrations all) {
        outgoing = all.outgoing;
        List<Hook> hooks = all.library("Jedis", CONNECTION, SUBJECT).newVariant();
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "sendCommand", "(L" + PACKAGE + "CommandArguments;") {
            @Override
            Scope enter(Track track, Object self, Object arguments, Object second) throws Exception {
                return Tasks.isInFlow(track) ? sending(track, self, command.get(arguments)) : null;
            }
        }.reads(PACKAGE + "CommandArguments", command).reads(PACKAGE + "args/Rawable", name).reads(CONNECTION, socket));
        hooks.add(Outgoing.waiting(SUBJECT, CONNECTION, "readProtocolWithCheckingBroken"));
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "readProtocolWithCheckingBroken", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Queue<Outgoing.Attempt> sent = waiting.get(self);
                final Outgoing.Attempt next = sent == null ? null : sent.poll();
                return next == null ? null : new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        next.completed(threw);
                    }
                };
            }
        });
        hooks.add(new Hook.Passive(SUBJECT, CONNECTION, "disconnect", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Queue<Outgoing.Attempt> sent = waiting.remove(self);
                while (sent != null && !sent.isEmpty()) {
                    sent.remove().completed(true);
                }
                return null;
            }
        });
    }

    /** It joins the queue only afterwards, as connecting sends commands of its own first. */
    private Hook.Scope sending(Track track, final Object connection, final Object kind) {
        final long cause = track.handOff();
        final boolean blocks = Outgoing.blocksCaller(track);
        final long start = Clock.now();
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) throws Exception {
                Queue<Outgoing.Attempt> sent = waiting.get(connection);
                if (sent == null) {
                    waiting.put(connection, sent = new ArrayDeque<>());
                } else if (sent.size() >= MAX_WAITING) {
                    Session.skip(Wire.SKIP_LIMIT, "some " + SUBJECT, "a pipeline had more than 10,000");
                    return;
                }
                // Any other kind is the application's own code, which is never called.
                String text = kind instanceof Enum ? new String((byte[]) name.get(kind), StandardCharsets.UTF_8) : "(custom)";
                Socket open = (Socket) socket.get(connection);
                Object address = open == null ? null : open.getRemoteSocketAddress();
                Outgoing.Attempt attempt = outgoing.new Attempt(cause, blocks && sent.isEmpty(), start, text, address);
                if (threw) {
                    attempt.completed(true);
                } else {
                    sent.add(attempt);
                }
            }
        };
    }
}
