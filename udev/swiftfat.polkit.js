// udisks takes a mount that it did not make for another user's, and would ask for an administrator's password.
// This lets the owner of an automounted volume eject it.
polkit.addRule(function (action, subject) {
    if (action.id != "org.freedesktop.udisks2.filesystem-unmount-others") return polkit.Result.NOT_HANDLED;
    try {
        var owner = polkit.spawn(["/usr/bin/swiftfat", "automount", "owner", "--", action.lookup("device")]);
        if (owner == subject.user + "\n") return polkit.Result.YES;
    } catch (notOurs) {}
    return polkit.Result.NOT_HANDLED;
});
