package java.ajaxtrace;

import java.util.List;

/** One line for the libraries' servlet filters. It ends where the servlet begins, so as not to be its caller. */
@Integration
final class Filters {
    private static final String LOST = "the line of its filters";

    Filters(Integrations all) {
        for (String api : new String[] {"javax/servlet/", "jakarta/servlet/"}) {
            final Steps.Line filters = new Steps.Line("filters", "+" + api + "Filter", "doFilter", "(L" + api + "ServletRequest;") {
                @Override
                Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                    if (!Tasks.isInFlow(track) || track.top.function != Path.REQUEST) {
                        return null;
                    }
                    final Path line = Steps.enter(track, function());
                    return line == null ? null : new Scope() {
                        @Override
                        public void exit(Object result, boolean threw) {
                            if (line.track.top == line) {
                                line.exit(result, threw);
                            }
                        }
                    };
                }
            };
            all.library("a servlet filter", null, LOST).newVariant().add(filters);
            List<Hook> hooks = all.library("the servlet API", api + "http/HttpServlet", LOST).newVariant();
            hooks.add(new Hook.Passive(LOST, api + "http/HttpServlet", "service", "(L" + api + "ServletRequest;") {
                @Override
                Scope enter(Track track, Object self, Object first, Object second) {
                    if (Tasks.isInFlow(track) && track.top.function == filters.function()) {
                        track.top.exit(null, false);
                    }
                    return null;
                }
            });
        }
    }
}
