package java.ajaxtrace;

/** A method that a hook surrounds, or a member that it reads. {@code helper.rs} reads the fields. */
final class Site {
    /** Stands for the receiver, among the numbers of arguments. */
    static final int SELF = -1;

    /** Null if the member is only read. */
    final Hook hook;

    final String subject;
    final String owner;
    final boolean isByType;

    /** The member has one of these. */
    final String[] names;

    final String descriptorPrefix;
    final boolean isPassive;
    int variant;

    /** Its hook's place in that variant. */
    int hookNumber;

    /** Whether it can stand in for the site before it. */
    boolean isAlternative;

    /** Whether this JDK, or any release that fits, must have it. */
    boolean isExpected = true;

    boolean isOptional;
    boolean mayBeStatic;

    /** The arguments that the hook gets. */
    int self = SELF;

    int first = 0;
    int second = 1;
    boolean boxesArguments;
    boolean boxesResult;

    /** The argument that the hook may replace. Negative for none. */
    int replaced = -1;

    Site(Hook hook, String owner, String[] names, String descriptorPrefix) {
        this.hook = hook;
        subject = hook == null ? null : hook.subject;
        isPassive = hook instanceof Hook.Passive;
        isByType = owner.startsWith("+");
        this.owner = owner.substring(isByType ? 1 : 0);
        this.names = names;
        this.descriptorPrefix = descriptorPrefix;
    }
}
