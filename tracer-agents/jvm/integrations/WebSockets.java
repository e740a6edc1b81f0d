package java.ajaxtrace;

import java.net.URI;

/** Tomcat's WebSockets. A message is named by its socket's path, and nothing of its content is read. */
@Integration
final class WebSockets {
    private static final String SUBJECT = "WebSocket messages";
    private static final String PACKAGE = "org/apache/tomcat/websocket/";
    private static final String FRAMES = PACKAGE + "WsFrameBase";

    private final Getter session = new Getter("wsSession");
    private final Getter uri = new Getter("requestUri");

    WebSockets(Integrations all) {
        final Exchanges exchanges = all.exchanges;
        Hook hook = new Hook(SUBJECT, FRAMES, "sendMessageText|sendMessageBinary", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                URI opened = (URI) uri.get(session.get(self));
                return exchanges.process(track, opened == null ? "(WebSocket)" : opened.getRawPath(), null, null);
            }
        };
        all.library("Tomcat", FRAMES, SUBJECT).newVariant().add(hook.reads(FRAMES, session).reads(PACKAGE + "WsSession", uri));
    }
}
