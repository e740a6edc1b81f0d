package com.example.usercheck;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** Answers whether a user name is still free. */
final class ValidationServlet extends HttpServlet {
    private final UserStore users;

    ValidationServlet(UserStore users) {
        this.users = users;
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException {
        response.setContentType("text/plain");
        response.getWriter().print(users.contains(request.getParameter("id")) ? "taken" : "free");
    }
}
