version: 1
name: a recording that begins with a snapshot
recording:
  - {"at":"658.805246ms","do":"start","core":{"time":"2000-01-01T00:00:00Z","initial":"100ms","factor":2,"fast":6,"period":"10s","jitter":0.1,"verify":"10s","timeout":"10s","workers":2147483647,"writers":4,"synced":true,"listed":true,"lastCall":30}}
  - {"at":"658.805246ms","do":"pod","pod":{"uid":"00000000-0000-4000-8000-000000000001","namespace":"shop","name":"web","ips":["10.0.0.2","fd00::1"],"path":"/run/netns/00000000-0000-4000-8000-000000000001","intent":"wanted","annotated":true,"version":2},"state":{"is":"Annotated","flags":["enforced","inspected","owned","reported","sighted"],"times":{"began":"0s","due":"9.5s","since":"0s","steady":"0s"},"cookie":1,"report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"}}}
  - {"at":"658.805246ms","do":"pod","pod":{"uid":"00000000-0000-4000-8000-000000000002","namespace":"shop","name":"db","ips":["10.0.0.3","fd00::2"],"path":"/run/netns/00000000-0000-4000-8000-000000000002","intent":"wanted","version":4},"state":{"is":"Attaching","step":"change","flags":["inspected","owned","reported","sighted"],"times":{"began":"658.805246ms","failing":"0s","since":"658.805246ms","withdraw":"94.768463ms"},"cookie":2,"report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"missing"},"failures":3,"op":"xdp.attach","error":{"text":"device or resource busy (EBUSY)","class":"unclassified","errno":"device or resource busy"},"calls":[{"call":30,"op":"tc.attach","started":"658.805246ms","version":4}]}}
  - {"at":"658.805246ms","do":"pod","pod":{"uid":"00000000-0000-4000-8000-000000000003","namespace":"shop","name":"cache","intent":"wanted","version":5},"state":{"is":"Attached","step":"write","flags":["enforced","enrolled","inspected","owned","reported","sighted","turn"],"times":{"began":"0s","due":"9.5s","since":"0s","steady":"0s"},"added":{"uid":"00000000-0000-4000-8000-000000000003","ips":["10.0.0.4","fd00::3"],"path":"/run/netns/00000000-0000-4000-8000-000000000003"},"cookie":3,"report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"},"calls":[{"call":20,"op":"annotate","started":"0s","version":5}]}}
  - {"at":"658.805246ms","do":"result","call":30,"op":"tc.attach","seen":4}
  - {"at":"658.805246ms","do":"next","call":31,"op":"inspect","uid":"00000000-0000-4000-8000-000000000002"}
  - {"at":"658.805246ms","do":"result","call":31,"op":"inspect","report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"},"seen":4,"then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Attaching","to":"Attached"}]}
  - {"at":"658.805246ms","do":"next","call":32,"op":"annotate","uid":"00000000-0000-4000-8000-000000000002","seen":4}
  - {"at":"658.805246ms","do":"result","call":32,"op":"annotate","version":6,"seen":4,"then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Attached","to":"Annotated"}]}
  - {"at":"9.5s","do":"tick"}
  - {"at":"9.5s","do":"next","call":33,"op":"netns","uid":"00000000-0000-4000-8000-000000000001"}
  - {"at":"9.5s","do":"result","call":33,"op":"netns","cookie":1,"seen":2}
  - {"at":"9.5s","do":"next","call":34,"op":"inspect","uid":"00000000-0000-4000-8000-000000000001"}
  - {"at":"9.5s","do":"result","call":34,"op":"inspect","report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"},"seen":2}
  - {"at":"9.5s","do":"next","call":35,"op":"netns","uid":"00000000-0000-4000-8000-000000000002"}
  - {"at":"9.5s","do":"result","call":35,"op":"netns","cookie":2,"seen":6}
  - {"at":"9.5s","do":"next","call":36,"op":"inspect","uid":"00000000-0000-4000-8000-000000000002"}
  - {"at":"9.5s","do":"result","call":36,"op":"inspect","report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"},"seen":6}
  - {"at":"10s","do":"tick","draws":[0.4894631469238666],"then":[{"uid":"00000000-0000-4000-8000-000000000003","from":"Attached","to":"Failed"}]}
  - {"at":"10s","do":"result","call":20,"op":"annotate","error":{"text":"context deadline exceeded","class":"transient"},"seen":5}
  - {"at":"10.099789262s","do":"tick","then":[{"uid":"00000000-0000-4000-8000-000000000003","from":"Failed","to":"Pending"}]}
  - {"at":"10.099789262s","do":"next","call":37,"op":"netns","uid":"00000000-0000-4000-8000-000000000003","then":[{"uid":"00000000-0000-4000-8000-000000000003","from":"Pending","to":"Attaching"}]}
  - {"at":"10.099789262s","do":"result","call":37,"op":"netns","cookie":3,"seen":5}
  - {"at":"10.099789262s","do":"next","call":38,"op":"inspect","uid":"00000000-0000-4000-8000-000000000003"}
  - {"at":"10.099789262s","do":"result","call":38,"op":"inspect","report":{"running":true,"control":"current+owned","xdp":"current+owned","tc":"current+owned"},"seen":5,"then":[{"uid":"00000000-0000-4000-8000-000000000003","from":"Attaching","to":"Attached"}]}
  - {"at":"10.099789262s","do":"next","call":39,"op":"annotate","uid":"00000000-0000-4000-8000-000000000003","seen":5}
