version: 1
name: a random history
recording:
  - {"at":"0s","do":"start","core":{"time":"2000-01-01T00:00:00Z","initial":"3s","factor":3,"fast":0,"period":"10s","jitter":0,"verify":"10s","timeout":"1s","workers":2,"writers":1}}
  - {"at":"0s","do":"synced"}
  - {"at":"0s","do":"next","call":1,"op":"list"}
  - {"at":"0s","do":"result","call":1,"op":"list"}
  - {"at":"12s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000001","namespace":"shop","name":"a","ips":["10.0.0.2","fd00::1"],"path":"/run/netns/00000000-0000-4000-8000-000000000001","intent":"wanted","version":1},"then":[{"uid":"00000000-0000-4000-8000-000000000001","from":"Unmanaged","to":"Pending"}]}
  - {"at":"12s","do":"next","call":2,"op":"netns","uid":"00000000-0000-4000-8000-000000000001","then":[{"uid":"00000000-0000-4000-8000-000000000001","from":"Pending","to":"Attaching"}]}
  - {"at":"12s","do":"result","call":2,"op":"netns","cookie":1,"seen":1}
  - {"at":"12s","do":"next","call":3,"op":"inspect","uid":"00000000-0000-4000-8000-000000000001"}
  - {"at":"12s","do":"result","call":3,"op":"inspect","report":{"running":true,"control":"missing","xdp":"missing","tc":"missing"},"seen":1}
  - {"at":"12s","do":"next","call":4,"op":"control.set","uid":"00000000-0000-4000-8000-000000000001"}
  - {"at":"12s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000001","namespace":"shop","name":"a","ips":["10.0.0.2","fd00::1"],"path":"/run/netns/00000000-0000-4000-8000-000000000001","version":2},"seen":1}
  - {"at":"12s","do":"result","call":4,"op":"control.set","seen":2}
  - {"at":"0s","do":"start","core":{"time":"2000-01-01T00:00:53Z","initial":"3s","factor":3,"fast":0,"period":"10s","jitter":0,"verify":"10s","timeout":"1s","workers":2,"writers":1}}
  - {"at":"0s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000001","namespace":"shop","name":"a","ips":["10.0.0.2","fd00::1"],"path":"/run/netns/00000000-0000-4000-8000-000000000001","version":2}}
  - {"at":"0s","do":"synced"}
  - {"at":"0s","do":"next","call":1,"op":"list"}
  - {"at":"0s","do":"result","call":1,"op":"list","uids":["00000000-0000-4000-8000-000000000001"]}
  - {"at":"0s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000002","namespace":"shop","name":"b","ips":["10.0.0.3","fd00::2"],"path":"/run/netns/00000000-0000-4000-8000-000000000002","intent":"wanted","version":3},"then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Unmanaged","to":"Pending"}]}
  - {"at":"0s","do":"next","call":2,"op":"netns","uid":"00000000-0000-4000-8000-000000000002","then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Pending","to":"Attaching"}]}
  - {"at":"0s","do":"enroll","pod":{"uid":"00000000-0000-4000-8000-000000000002","namespace":"shop","name":"b","ips":["10.0.0.4","fd00::2"],"path":"/run/netns/00000000-0000-4000-8000-000000000002"},"seen":3}
  - {"at":"0s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000003","namespace":"shop","name":"b","ips":["10.0.0.5","fd00::3"],"path":"/run/netns/00000000-0000-4000-8000-000000000003","intent":"unwanted","version":5},"then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Attaching","to":"Detaching"}]}
  - {"at":"1s","do":"tick"}
  - {"at":"1s","do":"result","call":2,"op":"netns","error":{"text":"context deadline exceeded","class":"transient"},"seen":3,"then":[{"uid":"00000000-0000-4000-8000-000000000002","from":"Detaching","to":"Detached"},{"uid":"00000000-0000-4000-8000-000000000002","from":"Detached","to":"Unmanaged"}]}
  - {"at":"13s","do":"update","pod":{"uid":"00000000-0000-4000-8000-000000000004","namespace":"shop","name":"a","ips":["10.0.0.7","fd00::4"],"path":"/run/netns/00000000-0000-4000-8000-000000000004","intent":"unwanted","version":8},"then":[{"uid":"00000000-0000-4000-8000-000000000001","from":"Unmanaged","to":"Detaching"}]}
  - {"at":"13s","do":"next","call":3,"op":"inspect","uid":"00000000-0000-4000-8000-000000000001"}
  - {"at":"14s","do":"tick","then":[{"uid":"00000000-0000-4000-8000-000000000001","from":"Detaching","to":"Failed"}]}
  - {"at":"14s","do":"result","call":3,"op":"inspect","error":{"text":"context deadline exceeded","class":"transient"},"seen":6}
