package launch;

import java.lang.management.ManagementFactory;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.catalina.Context;
import org.apache.catalina.Wrapper;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.apache.coyote.http2.Http2Protocol;
import org.apache.tomcat.util.descriptor.web.ErrorPage;
import org.apache.tomcat.util.net.SSLHostConfig;
import org.apache.tomcat.util.net.SSLHostConfigCertificate;
import truth.PageServlet;
import truth.TruthServlet;

public final class OnTomcat {
    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        Connector connector = tomcat.getConnector();
        connector.setProperty("address", System.getProperty("address", "127.0.0.1"));
        connector.setProperty("useVirtualThreads", System.getProperty("virtual", "false"));
        String keys = System.getProperty("keys");
        if (keys != null) {
            SSLHostConfig host = new SSLHostConfig();
            SSLHostConfigCertificate certificate =
                    new SSLHostConfigCertificate(host, SSLHostConfigCertificate.Type.UNDEFINED);
            certificate.setCertificateKeystoreFile(keys);
            host.addCertificate(certificate);
            connector.setProperty("SSLEnabled", "true");
            connector.addSslHostConfig(host);
        }
        if (Boolean.getBoolean("http2")) {
            connector.addUpgradeProtocol(new Http2Protocol());
        }
        Context context = tomcat.addContext("", null);
        ErrorPage missing = new ErrorPage();
        missing.setErrorCode(404);
        missing.setLocation("/jitter");
        context.addErrorPage(missing);
        Wrapper servlet = Tomcat.addServlet(context, "truth", new TruthServlet());
        servlet.setAsyncSupported(true);
        servlet.addMapping("/*");
        Tomcat.addServlet(context, "pages", new PageServlet()).addMapping("/pages/*");
        tomcat.start();
        System.out.println("ready " + connector.getLocalPort());
        if (Boolean.getBoolean("counts")) {
            tellCounts();
        }
        tomcat.getServer().await();
    }

    /** Answers each line of input with Tomcat's own count of its requests. */
    private static void tellCounts() throws Exception {
        MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
        ObjectName counter = beans.queryNames(new ObjectName("*:type=GlobalRequestProcessor,*"), null).iterator().next();
        for (int next = System.in.read(); next >= 0; next = System.in.read()) {
            if (next == '\n') {
                System.out.println("done " + beans.getAttribute(counter, "requestCount"));
            }
        }
    }
}
