package api

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

// sdkTime captures the date, the hour and minute, optional seconds, and the sign, hours and minutes of an
// optional offset. The sign may be a space, because an unescaped '+' in a query is decoded as one.
var sdkTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(?:[Zz]| UTC| ?([-+ ])(\d\d):?(\d\d))?$`)

// parseTime reads RFC 3339, and what the SDKs' languages write in its place. Java
// leaves out seconds that are zero. Ruby's Time#to_s has spaces, and "UTC" or +0100.
// Python and C# may give no zone, which is taken for UTC.
func parseTime(text string) (time.Time, error) {
	if part := sdkTime.FindStringSubmatch(text); part != nil {
		zone := "Z"
		if part[4] != "" {
			zone = strings.Replace(part[4], " ", "+", 1) + part[5] + ":" + part[6]
		}
		text = part[1] + "T" + part[2] + cmp.Or(part[3], ":00") + zone
	}
	return time.Parse(time.RFC3339, text)
}
