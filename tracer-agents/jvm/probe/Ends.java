package java.ajaxtrace;

import java.net.InetSocketAddress;

/** The two ends of a socket. */
final class Ends {
    final String client;
    final int clientPort;
    final String server;
    final int serverPort;

    private Ends(String client, int clientPort, String server, int serverPort) {
        this.client = client;
        this.clientPort = clientPort;
        this.server = server;
        this.serverPort = serverPort;
    }

    /** From addresses as text, and ports as integers. Null if any is unknown. */
    static Ends of(Object client, Object clientPort, Object server, Object serverPort) {
        boolean isKnown = client != null && server != null && isPort(clientPort) && isPort(serverPort);
        return isKnown ? new Ends(client.toString(), (Integer) clientPort, server.toString(), (Integer) serverPort) : null;
    }

    /** Null unless both are resolved addresses of the internet. */
    static Ends of(Object client, Object server) {
        if (!isResolved(client) || !isResolved(server)) {
            return null;
        }
        InetSocketAddress from = (InetSocketAddress) client;
        InetSocketAddress to = (InetSocketAddress) server;
        return of(from.getAddress().getHostAddress(), from.getPort(), to.getAddress().getHostAddress(), to.getPort());
    }

    private static boolean isPort(Object port) {
        return port instanceof Integer && (Integer) port > 0 && (Integer) port >>> 16 == 0;
    }

    private static boolean isResolved(Object address) {
        return address instanceof InetSocketAddress && !((InetSocketAddress) address).isUnresolved();
    }
}
