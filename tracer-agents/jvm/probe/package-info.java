/**
 * What rewritten methods call. The agent defines these classes in the boot loader.
 *
 * <p>Every class loader, even an OSGi one, leaves {@code java.*} to the boot loader, so rewritten
 * code can always link to this package. A JVM never unloads it, so the agent adds its own version
 * to the name. It runs on Java 8, and has no lambdas, which would be linked in the middle of
 * someone's request.
 */
package java.ajaxtrace;
