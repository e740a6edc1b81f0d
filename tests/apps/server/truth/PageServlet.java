package truth;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;

/** Serves the tests' pages, Debian's jQuery, and a bundle of that and a page's script. */
public final class PageServlet extends HttpServlet {
    private static final Path PAGES = Paths.get(System.getProperty("pages", "."));
    private static final Path JQUERY = Paths.get("/usr/share/javascript/jquery/jquery.min.js");

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        String name = Paths.get(request.getPathInfo()).getFileName().toString();
        response.setContentType(name.endsWith(".html") ? "text/html;charset=utf-8" : "text/javascript");
        response.setHeader("Cache-Control", "no-store");
        if (request.getParameter("csp") != null) {
            response.setHeader("Content-Security-Policy", "default-src 'self'");
        }
        if (name.equals("jquery.min.js") || name.equals("bundle.js")) {
            Files.copy(JQUERY, response.getOutputStream());
        }
        if (!name.equals("jquery.min.js")) {
            Path page = PAGES.resolve(name.equals("bundle.js") ? "requests.js" : name);
            Files.copy(page, response.getOutputStream());
        }
    }
}
