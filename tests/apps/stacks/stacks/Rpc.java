package stacks;

import io.grpc.*;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.*;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.function.Consumer;

/** A gRPC server and its client, whose message is the job's number. */
final class Rpc {
    private static final MethodDescriptor<String, String> METHOD = MethodDescriptor.newBuilder(new Text(), new Text())
            .setType(MethodDescriptor.MethodType.UNARY)
            .setFullMethodName("shop.Stock/Count")
            .build();
    private static final Channel CHANNEL = start();

    private static final class Text implements MethodDescriptor.Marshaller<String> {
        public InputStream stream(String text) {
            return new ByteArrayInputStream(text.getBytes());
        }

        public String parse(InputStream stream) {
            try {
                return new String(stream.readAllBytes());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    /** Only if there is a database. */
    private static void count() {
        String url = System.getProperty("database");
        if (url != null) {
            try (Connection connection = DriverManager.getConnection(url)) {
                connection.createStatement().execute("select count(*) from pg_class");
            } catch (SQLException e) {
                throw new IllegalStateException(e);
            }
        }
    }

    private static Channel start() {
        ServerCallHandler<String, String> handler = ServerCalls.asyncUnaryCall((job, reply) -> {
            count();
            reply.onNext(Truth.back(job));
            reply.onCompleted();
        });
        try {
            Server server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                    .addService(ServerServiceDefinition.builder("shop.Stock").addMethod(METHOD, handler).build())
                    .build()
                    .start();
            return ManagedChannelBuilder.forAddress("127.0.0.1", server.getPort()).usePlaintext().build();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static String call(int job) {
        return ClientCalls.blockingUnaryCall(CHANNEL, METHOD, CallOptions.DEFAULT, "" + job);
    }

    static void callNobody(String url) {
        ManagedChannel channel = ManagedChannelBuilder.forTarget(java.net.URI.create(url).getAuthority()).usePlaintext().build();
        try {
            ClientCalls.blockingUnaryCall(channel, METHOD, CallOptions.DEFAULT, "0");
        } finally {
            channel.shutdownNow();
        }
    }

    static void call(int job, Consumer<String> then) {
        ClientCalls.asyncUnaryCall(CHANNEL.newCall(METHOD, CallOptions.DEFAULT), "" + job, new StreamObserver<String>() {
            public void onNext(String reply) {
                then.accept(reply);
            }

            public void onError(Throwable failure) {
                failure.printStackTrace();
            }

            public void onCompleted() {}
        });
    }
}
