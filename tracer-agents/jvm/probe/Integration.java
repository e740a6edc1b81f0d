package java.ajaxtrace;

/**
 * Marks a class in {@code integrations/}. For each session the agent calls its constructor, which
 * takes an {@link Integrations} and declares its hooks there.
 *
 * <p>ajaxtrace reads these facts from the class file, so it has them with no agent in a JVM too.
 */
@interface Integration {
    /** How the names of the library's classes start. They are not taken for the application's. */
    String[] packages() default {};

    /** The server whose requests it follows, if any. It is named once a hook that is not passive is in. */
    String server() default "";

    /** Names that server only where there is no other, as it may be just a client or a side door. */
    boolean isFallback() default false;

    /** How the names of that server's threads and jars start, by which {@code doctor} finds it. */
    String[] signs() default {};
}
