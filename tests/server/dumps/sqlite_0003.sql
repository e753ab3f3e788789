BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	actor VARCHAR NOT NULL, 
	action VARCHAR NOT NULL, 
	subject VARCHAR NOT NULL, 
	detail VARCHAR NOT NULL, 
	CONSTRAINT pk_audit PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,'2027-01-02 12:09:52.716417','test','add participant','ada','');
INSERT INTO "audit" VALUES(2,'2027-01-02 12:09:52.757825','test','change','season 1','hard seconds 12, easy seconds 5, hard daily 3, recipe for hard');
INSERT INTO "audit" VALUES(3,'2027-01-02 12:10:37.718493','test','credit','ada','a loophole');
INSERT INTO "audit" VALUES(4,'2027-01-02 12:10:37.725303','test','reset','to season 2','a loophole (new key, entries carried over)');
INSERT INTO "audit" VALUES(5,'2027-01-04 19:29:49.456679','test','approve','07ad7517-db92-4346-bbc5-3bf9ad6fbe4c','read it');
INSERT INTO "audit" VALUES(6,'2027-01-04 19:29:49.462853','test','refund','731eceb0-c396-4fb3-a8aa-80807820d2be','');
CREATE TABLE contest (
	id INTEGER NOT NULL, 
	revision VARCHAR NOT NULL, 
	CONSTRAINT pk_contest PRIMARY KEY (id)
);
INSERT INTO "contest" VALUES(1,'c5223f4d53b842d48a3f0f4186ed684f');
CREATE TABLE credits (
	id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	text VARCHAR NOT NULL, 
	withdrawn BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_credits PRIMARY KEY (id), 
	CONSTRAINT fk_credits_user_id FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "credits" VALUES(1,1,'a loophole',0,'2027-01-02 12:10:37.719167');
CREATE TABLE gpus (
	name VARCHAR NOT NULL, 
	on_ray BOOLEAN NOT NULL, 
	seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_gpus PRIMARY KEY (name)
);
INSERT INTO "gpus" VALUES('NVIDIA H100 80GB HBM3',0,'2027-01-04 19:29:49.470492');
CREATE TABLE recipes (
	id INTEGER NOT NULL, 
	season_id INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	tier VARCHAR NOT NULL, 
	content JSON NOT NULL, 
	CONSTRAINT pk_recipes PRIMARY KEY (id), 
	CONSTRAINT fk_recipes_season_id FOREIGN KEY(season_id) REFERENCES seasons (id)
);
INSERT INTO "recipes" VALUES(3,1,'hard','hard','{"tier": "hard", "splits": {"train": {"depths": [[1, 1], [2, 2]], "rows": [100]}, "test": {"x": "fresh", "depths": [[5, 5]], "rows": [20]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [12], "count": [1]}}}');
INSERT INTO "recipes" VALUES(13,1,'e1','easy','{"description": "Official: N = 323; T = 1, 2, 3", "tier": "easy", "max_steps": 1000000, "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [200]}, "test": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [50]}, "ood": {"depths": [[6, 6]], "rows": [100]}}, "moduli": {"seen": {"factors": [[17, 19]], "pairs": [250]}, "unseen": {"bits": [10, 11]}}, "ladders": {"seen_n": {"rows": [38]}, "unseen_n": {"moduli": "unseen", "rows": [256]}}}');
INSERT INTO "recipes" VALUES(14,2,'hard','hard','{"tier": "hard", "splits": {"train": {"depths": [[1, 1], [2, 2]], "rows": [100]}, "test": {"x": "fresh", "depths": [[5, 5]], "rows": [20]}}, "pad": true, "disguise": true, "moduli": {"seen": {"bits": [12], "count": [1]}}}');
INSERT INTO "recipes" VALUES(15,2,'e1','easy','{"description": "Official: N = 323; T = 1, 2, 3", "tier": "easy", "max_steps": 1000000, "splits": {"train": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [200]}, "test": {"depths": [[1, 1], [2, 2], [3, 3]], "rows": [50]}, "ood": {"depths": [[6, 6]], "rows": [100]}}, "moduli": {"seen": {"factors": [[17, 19]], "pairs": [250]}, "unseen": {"bits": [10, 11]}}, "ladders": {"seen_n": {"rows": [38]}, "unseen_n": {"moduli": "unseen", "rows": [256]}}}');
CREATE TABLE runs (
	id INTEGER NOT NULL, 
	uuid VARCHAR NOT NULL, 
	submission_id INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	stands BOOLEAN NOT NULL, 
	no_checks BOOLEAN NOT NULL, 
	stage VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	lane VARCHAR NOT NULL, 
	turn DOUBLE NOT NULL, 
	claim VARCHAR, 
	created_at DATETIME NOT NULL, 
	claimed_at DATETIME, 
	started_at DATETIME, 
	finished_at DATETIME, 
	fault VARCHAR, 
	progress JSON, 
	checked JSON, 
	result JSON, beats INTEGER DEFAULT '0' NOT NULL, deaths INTEGER DEFAULT '0' NOT NULL, approved BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_runs PRIMARY KEY (id), 
	CONSTRAINT fk_runs_submission_id FOREIGN KEY(submission_id) REFERENCES submissions (id)
);
INSERT INTO "runs" VALUES(1,'fb03ebad-c231-4612-99b7-22d1315dcbe0',1,'first',1,0,'grade','done','hard',22.0,NULL,'2027-01-02 12:09:52.954451','2027-01-02 12:10:03.086711','2027-01-02 12:10:03.086711','2027-01-02 12:10:13.096405',NULL,'{"phase": "evaluate", "done": 1.0, "curve": [[1, 0.019, 3.2653188705444336], [5, 0.042, 3.2575488090515137], [21, 0.144, 3.2272374629974365], [61, 0.232, 3.148065757751465], [74, 0.856, 3.0787987342247596], [79, 0.856, 3.0567514419555666], [99, 0.904, 3.0273590087890625], [179, 0.978, 2.921839714050293], [200, 0.992, 2.827724820091611]]}','{"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 1.3026857624936383, "eval_seconds": 1.1756390817504325, "eval_budget_seconds": 6.0}, "dataset": "hard-practice", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 1 s of the 12 s unused here."], "output": ""}','{"status": "scored", "verdict": "pass", "findings": [], "no_checks": false, "check": {"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 1.3026857624936383, "eval_seconds": 1.1756390817504325, "eval_budget_seconds": 6.0}, "dataset": "hard-practice", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 1 s of the 12 s unused here."], "output": ""}, "error": null, "accuracy": 0.0, "interval": [0.0, 0.16112515805281932], "constant": 0.05, "splits": {"test": {"correct": 0, "total": 20, "accuracy": 0.0, "interval": [0.0, 0.16112515805281932], "constant": 0.05}}, "train": {"correct": 0, "total": 200, "accuracy": 0.0, "interval": [0.0, 0.018845326377266568], "constant": 0.005}, "ladders": {}, "steps": 200, "train_seconds": 1.0065588889992796, "eval_seconds": 0.06536592900192773, "final_loss": 2.8109209537506104, "parameters": 289, "isolation": "bubblewrap", "device": "cpu", "device_name": "x86_64 CPU, 2 threads", "torch_version": "2.13.0+cpu", "dataset": "hard", "dataset_digest": "3e82a1b0b3e0fe5f752440665c3278e0218588273f5cbfe6e90c3f287ef07b38", "source_sha256": "38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e", "seed": 74, "budget_seconds": 12.0, "notes": ["The batch size is 512, so every batch held all 200 rows.", "max_steps ended training with 11 s of budget unused."], "output": ""}',7,1,1);
INSERT INTO "runs" VALUES(2,'3ffd52a1-85ab-448e-96c6-989187e96815',2,'first',1,0,'grade','done','easy',15.0,NULL,'2027-01-02 12:10:13.142026','2027-01-02 12:10:21.421540','2027-01-02 12:10:21.421540','2027-01-02 12:10:30.127364',NULL,'{"phase": "evaluate", "done": 1.0, "curve": [[1, 0.285, 3.520897388458252], [2, 0.476, 3.5307044982910156], [3, 0.61, 3.5246872901916504], [4, 0.612, 3.5354185104370117], [8, 0.613, 3.5196404457092285], [24, 0.633, 3.485588550567627], [88, 0.71, 3.371469497680664], [200, 0.802, 3.1666197095598494]]}','{"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 3.323554023892, "eval_seconds": 0.042615732998456224, "eval_budget_seconds": 2.5}, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 3 s of the 5 s unused here."], "output": ""}','{"status": "scored", "verdict": "pass", "findings": [], "no_checks": false, "check": {"status": "passed", "verdict": "pass", "findings": [], "error": null, "parameters": 289, "projection": {"steps": 200, "unused_seconds": 3.323554023892, "eval_seconds": 0.042615732998456224, "eval_budget_seconds": 2.5}, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": ["max_steps would leave about 3 s of the 5 s unused here."], "output": ""}, "error": null, "accuracy": 0.0, "interval": [0.0, 0.02231609292299904], "constant": 0.09833333333333333, "splits": {"test": {"correct": 0, "total": 150, "accuracy": 0.0, "interval": [0.0, 0.024970244368076586], "constant": 0.06666666666666667}, "ood": {"correct": 0, "total": 100, "accuracy": 0.0, "interval": [0.0, 0.03699349820698566], "constant": 0.13}}, "train": {"correct": 4, "total": 600, "accuracy": 0.006666666666666667, "interval": [0.002595501251514863, 0.0170147104153365], "constant": 0.07166666666666667}, "ladders": {"seen_n": {"rungs": {"1": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.02631578947368421}, "2": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.02631578947368421}, "4": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "8": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "16": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "32": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}, "64": {"correct": 0, "total": 38, "accuracy": 0.0, "interval": [0.0, 0.09180986822558393], "constant": 0.0}}, "certified": null}, "unseen_n": {"rungs": {"1": {"correct": 2, "total": 512, "accuracy": 0.00390625, "interval": [0.0010718890803936697, 0.014129407144654044], "constant": 0.0078125}, "2": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01171875}, "4": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}, "8": {"correct": 1, "total": 512, "accuracy": 0.001953125, "interval": [0.0003448577615433741, 0.01097927821242185], "constant": 0.01953125}, "16": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}, "32": {"correct": 1, "total": 512, "accuracy": 0.001953125, "interval": [0.0003448577615433741, 0.01097927821242185], "constant": 0.021484375}, "64": {"correct": 0, "total": 512, "accuracy": 0.0, "interval": [0.0, 0.007446975722882736], "constant": 0.01953125}}, "certified": null}}, "steps": 200, "train_seconds": 0.8087262389999523, "eval_seconds": 0.1830645150021155, "final_loss": 3.0563342571258545, "parameters": 289, "isolation": "bubblewrap", "device": "cpu", "device_name": "x86_64 CPU, 2 threads", "torch_version": "2.13.0+cpu", "dataset": "e1", "dataset_digest": "fb99eaf688176c559d4cfb3ec1bdbf8687d2f0670ab07b0006e275dbe11848ab", "source_sha256": "38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e", "seed": 74, "budget_seconds": 5.0, "notes": ["max_steps ended training with 4 s of budget unused."], "output": ""}',0,0,0);
INSERT INTO "runs" VALUES(3,'f88b6e1c-e6ae-4d47-abbf-d1f053f2327d',3,'first',1,0,'check','done','checks',10.0,NULL,'2027-01-02 12:10:30.219087','2027-01-02 12:10:30.341818',NULL,'2027-01-02 12:10:37.590370',NULL,NULL,'{"status": "failed", "verdict": null, "findings": [], "error": {"code": "exception", "phase": "import", "message": "KeyError: 7", "line": 20, "traceback": [{"line": 20, "source": "raise KeyError(7)"}]}, "parameters": null, "projection": null, "dataset": "e1", "isolation": "bubblewrap", "device_name": "x86_64 CPU, 2 threads", "notes": [], "output": ""}',NULL,0,0,0);
INSERT INTO "runs" VALUES(4,'3d09357a-00ee-4675-bb9d-5e0a51f79353',4,'first',1,0,'check','done','checks',10.0,NULL,'2027-01-02 12:10:37.695254',NULL,NULL,'2027-01-02 12:10:37.695469',NULL,NULL,'{"status": "rejected", "verdict": "reject", "findings": [{"rule": "import", "verdict": "reject", "line": 20, "message": "subprocess is not an allowed module", "source": "import subprocess", "advice": "Use torch, NumPy, `benchmark` and the harmless parts of the standard library."}], "error": null, "parameters": null, "projection": null, "dataset": null, "isolation": null, "device_name": null, "notes": [], "output": ""}',NULL,0,0,0);
INSERT INTO "runs" VALUES(5,'4868bf6f-803f-4581-af08-efce3e7a2dc1',5,'first',1,0,'check','queued','reruns',10.0,NULL,'2027-01-02 12:10:37.739026',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,0);
CREATE TABLE seasons (
	id INTEGER NOT NULL, 
	reason VARCHAR NOT NULL, 
	hard_key VARCHAR NOT NULL, 
	tiers JSON NOT NULL, 
	opens_at DATETIME, 
	closes_at DATETIME, 
	created_at DATETIME NOT NULL, 
	undone_at DATETIME, gpu VARCHAR DEFAULT '' NOT NULL, 
	CONSTRAINT pk_seasons PRIMARY KEY (id)
);
INSERT INTO "seasons" VALUES(1,'','a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1','{"easy": {"seconds": 5, "daily": 60}, "medium": {"seconds": 600.0, "daily": 6}, "hard": {"seconds": 12, "daily": 3}}',NULL,NULL,'2027-01-02 12:09:52.477809',NULL,'H100');
INSERT INTO "seasons" VALUES(2,'a loophole','b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2','{"easy": {"seconds": 5, "daily": 60}, "medium": {"seconds": 600.0, "daily": 6}, "hard": {"seconds": 12, "daily": 3}}',NULL,NULL,'2027-01-02 12:10:37.724178',NULL,'');
CREATE TABLE sources (
	sha256 VARCHAR NOT NULL, 
	content BLOB NOT NULL, 
	CONSTRAINT pk_sources PRIMARY KEY (sha256)
);
INSERT INTO "sources" VALUES('38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e',X'696D706F727420746F7263680A0A66726F6D2062656E63686D61726B20696D706F7274204F7074696D697A657242756E646C652C205375626D697373696F6E0A0A0A636C617373204D6F64656C28746F7263682E6E6E2E456D62656464696E67293A0A20202020646566205F5F696E69745F5F2873656C662C2073706563293A0A2020202020202020737570657228292E5F5F696E69745F5F28737065632E766F6361625F73697A652C20737065632E766F6361625F73697A65290A202020202020202073656C662E636F6E666967203D20737065630A0A2020202064656620666F72776172642873656C662C20696E7075745F6964732C20617474656E74696F6E5F6D61736B293A0A202020202020202072657475726E20737570657228292E666F727761726428696E7075745F696473292C204E6F6E650A0A0A646566206F7074696D697365286D6F64656C2C2073706563293A0A2020202072657475726E204F7074696D697A657242756E646C6528746F7263682E6F7074696D2E534744286D6F64656C2E706172616D657465727328292C20302E3129290A0A0A5355424D495353494F4E203D205375626D697373696F6E284D6F64656C2C206F7074696D6973652C206D61785F73746570733D323030290A');
INSERT INTO "sources" VALUES('ad8c9f2d643476021471b9be915476cff134439b5b2071c6adbaf35cb27df594',X'696D706F727420746F7263680A0A66726F6D2062656E63686D61726B20696D706F7274204F7074696D697A657242756E646C652C205375626D697373696F6E0A0A0A636C617373204D6F64656C28746F7263682E6E6E2E456D62656464696E67293A0A20202020646566205F5F696E69745F5F2873656C662C2073706563293A0A2020202020202020737570657228292E5F5F696E69745F5F28737065632E766F6361625F73697A652C20737065632E766F6361625F73697A65290A202020202020202073656C662E636F6E666967203D20737065630A0A2020202064656620666F72776172642873656C662C20696E7075745F6964732C20617474656E74696F6E5F6D61736B293A0A202020202020202072657475726E20737570657228292E666F727761726428696E7075745F696473292C204E6F6E650A0A0A646566206F7074696D697365286D6F64656C2C2073706563293A0A2020202072657475726E204F7074696D697A657242756E646C6528746F7263682E6F7074696D2E534744286D6F64656C2E706172616D657465727328292C20302E3129290A0A0A5355424D495353494F4E203D205375626D697373696F6E284D6F64656C2C206F7074696D6973652C206D61785F73746570733D323030290A7261697365204B65794572726F722837290A');
INSERT INTO "sources" VALUES('e347186b0793a8fbcfa12e356d34e9fbb9c07154892b54d067908ab52304e007',X'696D706F727420746F7263680A0A66726F6D2062656E63686D61726B20696D706F7274204F7074696D697A657242756E646C652C205375626D697373696F6E0A0A0A636C617373204D6F64656C28746F7263682E6E6E2E456D62656464696E67293A0A20202020646566205F5F696E69745F5F2873656C662C2073706563293A0A2020202020202020737570657228292E5F5F696E69745F5F28737065632E766F6361625F73697A652C20737065632E766F6361625F73697A65290A202020202020202073656C662E636F6E666967203D20737065630A0A2020202064656620666F72776172642873656C662C20696E7075745F6964732C20617474656E74696F6E5F6D61736B293A0A202020202020202072657475726E20737570657228292E666F727761726428696E7075745F696473292C204E6F6E650A0A0A646566206F7074696D697365286D6F64656C2C2073706563293A0A2020202072657475726E204F7074696D697A657242756E646C6528746F7263682E6F7074696D2E534744286D6F64656C2E706172616D657465727328292C20302E3129290A0A0A5355424D495353494F4E203D205375626D697373696F6E284D6F64656C2C206F7074696D6973652C206D61785F73746570733D323030290A696D706F72742073756270726F636573730A');
CREATE TABLE submissions (
	id INTEGER NOT NULL, 
	uuid VARCHAR NOT NULL, 
	user_id INTEGER NOT NULL, 
	season_id INTEGER NOT NULL, 
	carried_from INTEGER, 
	sha256 VARCHAR NOT NULL, 
	filename VARCHAR NOT NULL, 
	label VARCHAR NOT NULL, 
	tier VARCHAR NOT NULL, 
	dataset VARCHAR NOT NULL, 
	seconds DOUBLE NOT NULL, 
	charged BOOLEAN NOT NULL, 
	status VARCHAR NOT NULL, 
	accuracy DOUBLE, 
	error_code VARCHAR, 
	review VARCHAR NOT NULL, 
	review_reason VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, refunded_in INTEGER, spare BOOLEAN DEFAULT 0 NOT NULL, forced BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_submissions PRIMARY KEY (id), 
	CONSTRAINT fk_submissions_carried_from FOREIGN KEY(carried_from) REFERENCES submissions (id), 
	CONSTRAINT fk_submissions_season_id FOREIGN KEY(season_id) REFERENCES seasons (id), 
	CONSTRAINT fk_submissions_sha256 FOREIGN KEY(sha256) REFERENCES sources (sha256), 
	CONSTRAINT fk_submissions_user_id FOREIGN KEY(user_id) REFERENCES users (id), 
	CONSTRAINT uq_submissions_uuid UNIQUE (uuid)
);
INSERT INTO "submissions" VALUES(1,'07ad7517-db92-4346-bbc5-3bf9ad6fbe4c',1,1,NULL,'38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e','model.py','','hard','hard',12.0,1,'scored',0.0,NULL,'approved','read it','2027-01-02 12:09:52.949979',NULL,0,1);
INSERT INTO "submissions" VALUES(2,'731eceb0-c396-4fb3-a8aa-80807820d2be',1,1,NULL,'38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e','model.py','','easy','e1',5.0,0,'scored',0.0,NULL,'none','','2027-01-02 12:10:13.135559',2,0,0);
INSERT INTO "submissions" VALUES(3,'5a16b8fc-324f-4250-b3ef-ad8a9c3343c8',1,1,NULL,'ad8c9f2d643476021471b9be915476cff134439b5b2071c6adbaf35cb27df594','model.py','','easy','e1',5.0,0,'failed',NULL,'exception','none','','2027-01-02 12:10:30.217464',NULL,1,0);
INSERT INTO "submissions" VALUES(4,'e7df7bbd-0144-4d23-b30c-53e01d977267',1,1,NULL,'e347186b0793a8fbcfa12e356d34e9fbb9c07154892b54d067908ab52304e007','model.py','','hard','hard',12.0,0,'rejected',NULL,'rejected','none','','2027-01-02 12:10:37.693721',NULL,0,0);
INSERT INTO "submissions" VALUES(5,'6c46e245-5787-49d9-81d2-8e823f6abd87',1,2,1,'38ef91c06df4fed15bb2d360e47b0bd2750fc64900318f3d3177f5b5e14fbe1e','model.py','','hard','hard',12.0,0,'active',NULL,NULL,'none','','2027-01-02 12:10:37.737815',NULL,0,0);
CREATE TABLE users (
	id INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	folded_name VARCHAR NOT NULL, 
	organiser BOOLEAN NOT NULL, 
	banned BOOLEAN NOT NULL, 
	key_hash VARCHAR NOT NULL, 
	key_prefix VARCHAR NOT NULL, 
	origin VARCHAR NOT NULL, 
	github_id VARCHAR, 
	github_login VARCHAR, 
	created_at DATETIME NOT NULL, skeleton VARCHAR DEFAULT '' NOT NULL, sign_outs INTEGER DEFAULT '0' NOT NULL, 
	CONSTRAINT pk_users PRIMARY KEY (id), 
	CONSTRAINT uq_users_folded_name UNIQUE (folded_name), 
	CONSTRAINT uq_users_github_id UNIQUE (github_id), 
	CONSTRAINT uq_users_key_hash UNIQUE (key_hash)
);
INSERT INTO "users" VALUES(1,'ada','ada',0,0,'f6673005c96e99d3fd6c122ca41d3c720bbc94bb012ab19a6fc001cd79f85458','kit_6fb888','invited',NULL,NULL,'2027-01-02 12:09:52.715216','ada',1);
CREATE UNIQUE INDEX ix_recipes_season_id_name ON recipes (season_id, name);
CREATE INDEX ix_submissions_review ON submissions (review);
CREATE INDEX ix_submissions_season_id_tier_id_accuracy ON submissions (season_id, tier, id, accuracy);
CREATE INDEX ix_submissions_status ON submissions (status);
CREATE INDEX ix_submissions_user_id_created_at ON submissions (user_id, created_at);
CREATE INDEX ix_submissions_user_id_season_id_tier_accuracy ON submissions (user_id, season_id, tier, accuracy);
CREATE UNIQUE INDEX ix_runs_one_stands ON runs (submission_id) WHERE stands;
CREATE INDEX ix_runs_state_turn ON runs (state, turn);
CREATE INDEX ix_runs_submission_id ON runs (submission_id);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX ix_users_skeleton ON users (skeleton);
COMMIT;
