package com.example.usercheck;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.catalina.Context;
import org.apache.catalina.servlets.DefaultServlet;
import org.apache.catalina.startup.Tomcat;

/** Serves the user-name check and a folder of pages, on a free port of the loopback address. */
public final class Main {
    public static void main(String[] arguments) throws Exception {
        Path users = Path.of("users.txt");
        Stream<String> others = IntStream.range(1, 240).mapToObj(number -> " User" + number);
        List<String> names = Stream.concat(others, Stream.of("Duke")).toList();
        Files.write(users, names);

        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addContext("", arguments[0]);
        Tomcat.addDefaultMimeTypeMappings(context);
        context.addWelcomeFile("index.html");
        Tomcat.addServlet(context, "files", new DefaultServlet()).addMapping("/");
        Tomcat.addServlet(context, "validate", new ValidationServlet(new UserStore(users)))
                .addMapping("/validate");
        Tomcat.addServlet(context, "suggest", new SuggestionServlet()).addMapping("/suggestion");
        tomcat.start();
        System.out.println("ready " + tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }
}
