package app;

import io.undertow.Undertow;
import io.undertow.servlet.Servlets;
import io.undertow.servlet.api.DeploymentManager;
import java.net.InetSocketAddress;

public final class OnUndertow {
    public static void main(String[] arguments) throws Exception {
        DeploymentManager manager = Servlets.defaultContainer()
                .addDeployment(Servlets.deployment()
                        .setClassLoader(OnUndertow.class.getClassLoader())
                        .setContextPath("/")
                        .setDeploymentName("answers")
                        .addErrorPage(Servlets.errorPage("/error"))
                        .addServlet(Servlets.servlet(Answers.class).setAsyncSupported(true).addMapping("/*")));
        manager.deploy();
        Undertow server = Undertow.builder().addHttpListener(0, "127.0.0.1").setHandler(manager.start()).build();
        server.start();
        System.out.println("ready " + ((InetSocketAddress) server.getListenerInfo().get(0).getAddress()).getPort());
    }
}
