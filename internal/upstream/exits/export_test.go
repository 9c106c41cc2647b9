package exits

// InstallWith is Install with another GODEBUG setting.
var InstallWith = install
