//! Well-known Java clients and servers that have no integration.

/// Each with a package that is loaded once it is in use, and how the name of its jar starts.
const LIBRARIES: &[(&str, &str, &str)] = &[
    ("AsyncHttpClient", "org.asynchttpclient.netty", "async-http-client"),
    ("Cassandra's driver", "com.datastax.oss.driver.internal.core.channel", "java-driver-core"),
    ("Grizzly", "org.glassfish.grizzly.http.server", "grizzly-http-server"),
    ("Helidon", "io.helidon.webserver", "helidon-webserver"),
    ("Jetty's client", "org.eclipse.jetty.client", "jetty-client"),
    ("MongoDB's driver", "com.mongodb.internal.connection", "mongodb-driver-core"),
    ("R2DBC", "io.r2dbc.spi", "r2dbc-spi"),
    ("RabbitMQ's client", "com.rabbitmq.client.impl", "amqp-client"),
    ("Redisson", "org.redisson.client", "redisson-"),
    ("Vert.x's SQL client", "io.vertx.sqlclient.impl", "vertx-sql-client"),
    (
        "the async client of Apache HttpClient",
        "org.apache.hc.client5.http.impl.async",
        "httpasyncclient",
    ),
    ("the AWS SDK's async client", "software.amazon.awssdk.http.nio.netty", "netty-nio-client"),
];

pub fn among_packages(loaded: &[String]) -> Vec<&'static str> {
    LIBRARIES
        .iter()
        .filter(|it| loaded.iter().any(|package| package == it.1))
        .map(|it| it.0)
        .collect()
}

pub fn among_jars(open: &[String]) -> Vec<&'static str> {
    LIBRARIES
        .iter()
        .filter(|it| open.iter().any(|file| file.starts_with(it.2)))
        .map(|it| it.0)
        .collect()
}
