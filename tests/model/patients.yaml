# Fictitious, model-written patients, and the advice that each must get. No clinician has reviewed them.
#
# `present` and `absent` list findings in those states. `advice` is the next step, the treatment, then every
# warning, under `biliary`; `paper_advice` is the same under `haddawy-1994`, where it differs. `urgency`, `care` and
# `expected_text` (a phrase of the reasons) hold under both. Findings that a patient does not mention are unknown.

Biliary colic, before imaging:
  {age: 44, sex: female, temperature: 36.8, wbc: 7.2, present: ruq_pain similar_prior_symptoms vomiting, absent: guarding diarrhea,
   advice: ultrasound observe}
Biliary colic, stones only:
  {age: 34, sex: female, temperature: 36.8, wbc: 7.2, present: ruq_pain us_gallstones, absent: guarding vomiting diarrhea us_murphy us_thick_wall pregnant,
   advice: no_further_imaging delayed_cholecystectomy}
Biliary colic in a frail patient is neither operated on nor drained:
  {age: 91, sex: male, temperature: 36.6, wbc: 6.0, present: ruq_pain us_gallstones unfit_for_surgery, absent: guarding vomiting us_murphy us_thick_wall,
   advice: no_further_imaging observe}
Incidental stones in gastroenteritis:
  {age: 52, sex: female, temperature: 37.4, wbc: 8.1, present: vomiting diarrhea us_gallstones, absent: ruq_pain guarding us_murphy us_thick_wall,
   advice: no_further_imaging observe}
Textbook cholecystitis, before imaging:
  {age: 48, sex: female, temperature: 38.7, wbc: 16.2, present: ruq_pain murphy_sign vomiting anorexia guarding similar_prior_symptoms, absent: diarrhea obstipation rebound_tenderness rigidity,
   advice: ultrasound observe systemic_illness}
Textbook cholecystitis:
  {age: 48, sex: female, temperature: 38.7, wbc: 16.2, present: ruq_pain vomiting guarding us_gallstones us_murphy us_thick_wall, absent: diarrhea rebound_tenderness,
   advice: no_further_imaging early_cholecystectomy systemic_illness}
Cholecystitis in an old man with no fever or leukocytosis:
  {age: 78, sex: male, temperature: 37.1, wbc: 9.0, present: ruq_pain vomiting anorexia us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging early_cholecystectomy}
Cholecystitis in a frail patient:
  {age: 88, sex: female, temperature: 38.9, wbc: 19.0, present: ruq_pain vomiting us_gallstones us_murphy us_thick_wall unfit_for_surgery,
   advice: no_further_imaging drainage systemic_illness}
Cholecystitis with a low white count, on chemotherapy:
  {age: 63, sex: female, temperature: 39.1, wbc: 1.8, present: ruq_pain vomiting us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging early_cholecystectomy systemic_illness}
Cholecystitis in leukemia:
  {age: 70, sex: male, temperature: 38.4, wbc: 105.6, present: ruq_pain us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging early_cholecystectomy systemic_illness}
A diagnostic ultrasound in a young man whose bedside findings say otherwise:
  {age: 26, sex: male, temperature: 37.0, wbc: 8.0, present: us_gallstones us_murphy us_thick_wall, absent: anorexia vomiting guarding similar_prior_symptoms,
   advice: no_further_imaging early_cholecystectomy, paper_advice: no_further_imaging early_cholecystectomy discordant_imaging, expected_text: early cholecystectomy}
Stones and a Murphy sign with a thin wall:
  {age: 58, sex: female, temperature: 37.5, wbc: 11.5, present: ruq_pain vomiting us_gallstones us_murphy, absent: us_thick_wall,
   advice: hida early_cholecystectomy}
Stones and a thick wall after morphine, in a woman of 40:
  {age: 40, sex: female, temperature: 37.5, wbc: 12.0, present: ruq_pain vomiting us_gallstones us_thick_wall, absent: us_murphy,
   advice: hida early_cholecystectomy pregnancy_not_excluded, paper_advice: hida early_cholecystectomy pregnancy_not_excluded discordant_imaging}
Ambiguous ultrasound, then a positive HIDA:
  {age: 58, sex: female, temperature: 37.5, wbc: 11.5, present: ruq_pain us_gallstones us_murphy hida, absent: us_thick_wall,
   advice: no_further_imaging early_cholecystectomy}
Ambiguous ultrasound, then a negative HIDA:
  {age: 58, sex: female, temperature: 37.5, wbc: 11.5, present: ruq_pain us_gallstones us_murphy, absent: us_thick_wall hida,
   advice: no_further_imaging delayed_cholecystectomy}
Normal ultrasound in a quiet patient:
  {age: 45, sex: male, temperature: 36.9, wbc: 7.0, present: ruq_pain, absent: vomiting guarding us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging observe}
Normal ultrasound in a septic patient:
  {age: 67, sex: male, temperature: 39.2, wbc: 18.0, present: ruq_pain vomiting, absent: us_gallstones us_murphy us_thick_wall,
   advice: ct observe systemic_illness}
Septic, with a normal ultrasound and a normal CT:
  {age: 67, sex: male, temperature: 39.2, wbc: 18.0, present: ruq_pain vomiting, absent: us_gallstones us_murphy us_thick_wall ct_gallstones,
   advice: hida observe systemic_illness}
Septic, with every study negative:
  {age: 67, sex: male, temperature: 38.5, wbc: 14.0, present: ruq_pain, absent: us_gallstones us_murphy us_thick_wall ct_gallstones hida,
   advice: no_further_imaging observe systemic_illness}
Acalculous sepsis in intensive care:
  {age: 72, sex: male, temperature: 38.8, wbc: 21.0, present: ruq_pain us_thick_wall us_murphy, absent: us_gallstones rebound_tenderness diarrhea obstipation rigidity,
   advice: ct early_cholecystectomy systemic_illness, paper_advice: hida early_cholecystectomy systemic_illness}
Acalculous cholecystitis proved by HIDA, unfit:
  {age: 72, sex: male, temperature: 38.8, wbc: 21.0, present: us_thick_wall hida unfit_for_surgery, absent: us_gallstones us_murphy,
   advice: no_further_imaging drainage systemic_illness}
Neutropenic fever with a normal ultrasound:
  {age: 60, sex: female, temperature: 39.0, wbc: 0.9, present: ruq_pain, absent: diarrhea us_gallstones us_murphy us_thick_wall,
   advice: ct observe systemic_illness}
A viral fever with a count at the low end of normal gets no CT:
  {age: 28, sex: male, temperature: 38.2, wbc: 4.8, present: vomiting diarrhea, absent: ruq_pain us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging observe systemic_illness}
Hypothermic sepsis in old age:
  {age: 86, sex: female, temperature: 35.2, wbc: 22.0, present: ruq_pain vomiting, absent: rebound_tenderness us_gallstones us_murphy us_thick_wall,
   advice: ct observe systemic_illness}
Possible cholangitis before liver tests:
  {age: 74, sex: female, temperature: 39.4, wbc: 19.0, present: ruq_pain us_gallstones, absent: us_murphy us_thick_wall vomiting guarding similar_prior_symptoms,
   advice: ct observe systemic_illness, expected_text: exclude cholangitis}
Vomiting and guarding with stones, before lipase:
  {age: 57, sex: female, temperature: 37.6, wbc: 14.0, present: vomiting anorexia guarding us_gallstones, absent: ruq_pain us_murphy us_thick_wall,
   advice: no_further_imaging observe, expected_text: does not make discharge safe}
Appendicitis in a young man:
  {age: 22, sex: male, temperature: 38.3, wbc: 15.5, present: anorexia vomiting guarding rebound_tenderness, absent: ruq_pain murphy_sign similar_prior_symptoms diarrhea,
   advice: ct observe systemic_illness, paper_advice: no_further_imaging observe systemic_illness}
Appendicitis with incidental stones:
  {age: 46, sex: female, temperature: 38.3, wbc: 15.5, present: anorexia guarding rebound_tenderness rectal_tenderness us_gallstones, absent: ruq_pain us_murphy us_thick_wall,
   advice: ct observe systemic_illness pregnancy_not_excluded}
Appendicitis with incidental stones, after CT:
  {age: 46, sex: female, temperature: 38.3, wbc: 15.5, present: anorexia guarding rebound_tenderness rectal_tenderness us_gallstones ct_gallstones, absent: ruq_pain us_murphy us_thick_wall,
   advice: no_further_imaging observe systemic_illness}
Small bowel obstruction:
  {age: 69, sex: male, temperature: 37.0, wbc: 9.5, present: vomiting obstipation abnormal_bowel_sounds, absent: ruq_pain murphy_sign diarrhea guarding similar_prior_symptoms,
   advice: ct observe other_diagnosis_likely, paper_advice: no_further_imaging observe other_diagnosis_likely}
Perforated viscus:
  {age: 61, sex: male, temperature: 37.8, wbc: 17.0, present: ruq_pain rigidity guarding rebound_tenderness,
   advice: ultrasound observe peritonitis}
A rigid abdomen with stones is not passed off as colic:
  {age: 61, sex: male, temperature: 37.8, wbc: 17.0, present: ruq_pain rigidity guarding rebound_tenderness us_gallstones, absent: us_murphy us_thick_wall,
   advice: ct observe peritonitis, expected_text: more than colic}
A young man with a Murphy sign and little else:
  {age: 24, sex: male, temperature: 36.9, wbc: 6.5, present: murphy_sign, absent: vomiting anorexia guarding,
   advice: ultrasound observe}
CT first, showing stones:
  {age: 66, sex: male, temperature: 38.2, wbc: 13.0, present: ruq_pain vomiting ct_gallstones,
   advice: ultrasound early_cholecystectomy systemic_illness}
CT first, reported as cholecystitis without stones:
  {age: 66, sex: male, temperature: 37.4, wbc: 12.0, present: vomiting reported_cholecystitis, absent: ct_gallstones,
   advice: ultrasound early_cholecystectomy}
CT first and normal, with right upper quadrant pain:
  {age: 50, sex: male, temperature: 37.0, wbc: 8.0, present: ruq_pain, absent: ct_gallstones reported_cholecystitis,
   advice: ultrasound observe}
The radiologist sees no cholecystitis, despite stones, a thick wall and tenderness:
  {age: 59, sex: female, temperature: 37.2, wbc: 11.0, present: ruq_pain vomiting us_gallstones us_murphy us_thick_wall, absent: reported_cholecystitis,
   advice: hida early_cholecystectomy discordant_imaging, paper_advice: no_further_imaging early_cholecystectomy discordant_imaging}
A thick wall from heart failure:
  {age: 80, sex: male, temperature: 36.7, wbc: 7.5, present: ruq_pain us_thick_wall, absent: us_gallstones us_murphy,
   advice: no_further_imaging observe}
Pregnant, before imaging:
  {age: 31, sex: female, temperature: 37.3, wbc: 12.0, present: pregnant ruq_pain vomiting,
   advice: ultrasound observe}
Pregnant, with an ambiguous ultrasound:
  {age: 31, sex: female, temperature: 37.6, wbc: 13.0, present: pregnant ruq_pain vomiting us_gallstones us_murphy, absent: us_thick_wall,
   advice: mri early_cholecystectomy, paper_advice: mri early_cholecystectomy discordant_imaging}
Pregnant and septic, with a normal ultrasound:
  {age: 29, sex: female, temperature: 38.6, wbc: 14.5, present: pregnant ruq_pain, absent: us_gallstones us_murphy us_thick_wall,
   advice: mri observe systemic_illness}
Pregnant and septic, after MRI:
  {age: 29, sex: female, temperature: 38.6, wbc: 14.5, present: pregnant ruq_pain, absent: us_gallstones us_murphy us_thick_wall, done: [mri],
   advice: no_further_imaging observe systemic_illness}
Pregnant, with cholecystitis:
  {age: 33, sex: female, temperature: 38.5, wbc: 16.0, present: pregnant ruq_pain vomiting guarding us_gallstones us_murphy us_thick_wall, absent: rebound_tenderness,
   advice: no_further_imaging early_cholecystectomy systemic_illness, expected_text: obstetrician}
Just registered:
  {age: 41, sex: female, advice: examine observe}
Ultrasound on order:
  {age: 41, sex: female, present: ruq_pain, ordered: [ultrasound], advice: await_result observe}
CT on order does not put off ultrasound for biliary pain:
  {age: 60, sex: male, present: ruq_pain, ordered: [ct], advice: ultrasound observe}
An ultrasound report that could not be read is no ground for surgery:
  {age: 58, sex: female, temperature: 38.7, wbc: 16.2, present: ruq_pain vomiting anorexia guarding similar_prior_symptoms, absent: diarrhea obstipation rebound_tenderness rigidity,
   done: [ultrasound], unread: [the ultrasound report is a PDF], advice: hida observe systemic_illness unread_result, expected_text: read the report}
A report that only denies cholecystitis is no ground for surgery:
  {age: 58, sex: female, temperature: 38.7, wbc: 16.2, present: ruq_pain vomiting anorexia guarding similar_prior_symptoms, absent: diarrhea obstipation rebound_tenderness rigidity us_thick_wall reported_cholecystitis,
   advice: ct observe systemic_illness, paper_advice: hida observe systemic_illness discordant_imaging}
A gassy, wholly equivocal ultrasound:
  {age: 62, sex: female, temperature: 38.4, wbc: 13.0, present: ruq_pain vomiting guarding similar_prior_symptoms, absent: rebound_tenderness diarrhea obstipation, us_gallstones: equivocal, us_thick_wall: equivocal,
   advice: hida observe systemic_illness}
Sepsis with stones, and an ultrasound that could not judge the wall:
  {age: 60, sex: female, temperature: 38.5, wbc: 16.0, present: ruq_pain vomiting anorexia guarding similar_prior_symptoms us_gallstones, absent: diarrhea obstipation rebound_tenderness rigidity,
   us_murphy: equivocal, us_thick_wall: equivocal, advice: hida early_cholecystectomy systemic_illness}
A high probability that imaging has not borne out is not kept from the surgeon:
  {age: 60, sex: female, temperature: 38.5, wbc: 16.0, present: ruq_pain vomiting anorexia guarding similar_prior_symptoms, absent: diarrhea obstipation rebound_tenderness rigidity,
   us_gallstones: equivocal, advice: hida observe systemic_illness, expected_text: tell a surgeon now}
An equivocal ultrasound in a quiet patient excludes nothing:
  {age: 45, sex: male, temperature: 37.0, wbc: 7.0, present: ruq_pain, us_gallstones: equivocal,
   advice: no_further_imaging observe, expected_text: excludes nothing}
HIDA first, and positive:
  {age: 60, sex: male, present: hida, advice: ultrasound early_cholecystectomy}
A positive HIDA needs no CT to look for stones:
  {age: 60, sex: female, temperature: 38.5, wbc: 16.0, present: ruq_pain vomiting anorexia guarding similar_prior_symptoms hida, absent: diarrhea obstipation rebound_tenderness rigidity us_gallstones us_murphy us_thick_wall,
   advice: no_further_imaging early_cholecystectomy systemic_illness}
Pregnancy is still to be excluded once CT is on order:
  {age: 32, sex: female, temperature: 37.2, wbc: 9.0, absent: ruq_pain, ordered: [ct], advice: await_result observe pregnancy_not_excluded}
Pregnant, with CT on order:
  {age: 29, sex: female, temperature: 38.6, wbc: 14.5, present: pregnant ruq_pain, absent: us_gallstones us_murphy us_thick_wall, ordered: [ct],
   advice: await_result observe systemic_illness pregnancy_not_excluded, expected_text: review the order for CT}
Fever with stones and a normal count is not passed off as colic:
  {age: 82, sex: female, temperature: 38.6, wbc: 8.0, present: ruq_pain us_gallstones, absent: us_murphy us_thick_wall diarrhea,
   advice: examine observe, expected_text: more than colic}
Observing the gallbladder is not observing a septic patient:
  {age: 25, sex: male, temperature: 39.5, wbc: 18.0, advice: ultrasound observe systemic_illness, expected_text: needs prompt care}
A stone in the duct:
  {age: 58, sex: female, bilirubin: 5.2, present: ruq_pain us_gallstones us_cbd_stone, absent: us_thick_wall us_murphy,
   advice: no_further_imaging ercp, urgency: urgent, expected_text: Cholecystectomy follows in the same admission}
Cholangitis in shock:
  {age: 76, sex: male, temperature: 39.3, systolic_bp: 78, diastolic_bp: 44, bilirubin: 7.8, present: us_cbd_dilated,
   advice: no_further_imaging ercp shock cholangitis, urgency: immediate, care: resuscitation antibiotics, expected_text: as soon as possible}
Mild gallstone pancreatitis:
  {age: 57, sex: female, lipase: 4800, present: us_gallstones,
   advice: no_further_imaging early_cholecystectomy, urgency: urgent, expected_text: in this admission}
Gallstone pancreatitis with renal failure:
  {age: 57, sex: female, lipase: 4800, creatinine: 2.6, present: epigastric_pain us_gallstones,
   advice: no_further_imaging delayed_cholecystectomy organ_dysfunction, expected_text: No urgent ERCP}
Gallstone pancreatitis with necrosis:
  {age: 57, sex: male, lipase: 4800, present: epigastric_pain us_gallstones ct_pancreatitis pancreatic_necrosis,
   advice: no_further_imaging delayed_cholecystectomy, expected_text: about 6 weeks}
Gallstone pancreatitis with a dilated duct and no cholangitis:
  {age: 57, sex: male, temperature: 37.2, wbc: 14, alt: 320, bilirubin: 1.6, lipase: 4800, present: epigastric_pain us_gallstones us_cbd_dilated,
   advice: mri early_cholecystectomy cholangitis}
Pancreatitis without stones:
  {age: 44, sex: male, lipase: 1900, alt: 30, bilirubin: 0.8, present: epigastric_pain, absent: us_gallstones,
   advice: no_further_imaging observe}
Cholecystitis leads on bedside findings:
  {age: 45, sex: female, temperature: 38.5, wbc: 16, present: ruq_pain murphy_sign guarding vomiting,
   advice: ultrasound observe systemic_illness, urgency: urgent, leading_cause: cholecystitis}
A radiologist reports cholecystitis:
  {age: 50, sex: male, present: ruq_pain us_gallstones reported_cholecystitis,
   advice: no_further_imaging early_cholecystectomy, care: surgical_review, leading_cause: cholecystitis}
Acalculous cholecystitis with confusion:
  {age: 67, sex: male, temperature: 38.9, present: altered_mental_status us_thick_wall us_pericholecystic_fluid, absent: us_gallstones,
   advice: ct drainage altered_mental_status organ_dysfunction, paper_advice: no_further_imaging drainage altered_mental_status organ_dysfunction discordant_imaging, urgency: immediate, care: surgical_review antibiotics, leading_cause: cholecystitis}
Gallbladder perforation on CT:
  {age: 70, sex: male, present: complicated_cholecystitis, done: [ct],
   advice: no_further_imaging early_cholecystectomy perforation, urgency: immediate, care: surgical_review}
Gangrene without fever at 85:
  {age: 85, sex: female, temperature: 36.8, wbc: 19.6, lactate: 3.4, creatinine: 2.2, present: ruq_pain us_gallstones us_thick_wall complicated_cholecystitis,
   advice: no_further_imaging early_cholecystectomy perforation organ_dysfunction, urgency: immediate, care: surgical_review}
A low temperature after a normal one:
  {age: 72, sex: male, temperature: 36.4, lowest_temperature: 34.8, wbc: 24, advice: ultrasound observe systemic_illness, urgency: urgent}
No gallbladder, septic and rigid:
  {age: 64, sex: female, temperature: 39.6, wbc: 22, present: gallbladder_absent rigidity, advice: ct observe peritonitis systemic_illness, urgency: immediate}
No gallbladder, with a duct stone:
  {age: 64, sex: female, present: gallbladder_absent ruq_pain mri_cbd_stone, advice: no_further_imaging ercp}
A dilated duct is no reason for ERCP by itself:
  {age: 60, sex: female, bilirubin: 2.5, temperature: 36.8, wbc: 7, present: ruq_pain us_gallstones us_cbd_dilated, advice: mri observe}
A dilated duct with a negative MRCP and normal liver tests:
  {age: 60, sex: female, bilirubin: 0.6, alt: 20, alp: 70, temperature: 36.8, wbc: 7, present: ruq_pain us_gallstones us_cbd_dilated, absent: mri_cbd_stone us_thick_wall,
   advice: no_further_imaging delayed_cholecystectomy}
Suspected cholangitis with a normal duct:
  {age: 70, sex: male, temperature: 38.6, wbc: 13, bilirubin: 3.1, present: ruq_pain us_gallstones, absent: us_cbd_dilated us_thick_wall us_murphy,
   advice: mri observe systemic_illness, care: antibiotics}
Hepatitis with a thick wall:
  {age: 29, sex: male, temperature: 38.2, alt: 2400, bilirubin: 6.5, present: ruq_pain jaundice us_thick_wall us_pericholecystic_fluid, absent: us_gallstones us_cbd_dilated,
   advice: no_further_imaging observe liver_injury, leading_cause: hepatitis}
Grade III cholecystitis with thrombocytopenia:
  {age: 74, sex: male, temperature: 38.8, wbc: 17, platelets: 60, present: ruq_pain us_gallstones us_thick_wall us_murphy, advice: no_further_imaging drainage organ_dysfunction systemic_illness, urgency: immediate}
A duct stone in pregnancy:
  {age: 30, sex: female, present: pregnant ruq_pain us_gallstones us_cbd_stone, advice: no_further_imaging ercp pregnancy_not_excluded, expected_text: keep fluoroscopy to a minimum}
After ERCP the gallbladder is removed:
  {age: 58, sex: female, bilirubin: 5.2, present: ruq_pain us_gallstones us_cbd_stone us_cbd_dilated, treatments_done: [ercp], advice: no_further_imaging early_cholecystectomy}
Classic appendicitis:
  {age: 24, sex: male, temperature: 38.1, wbc: 15, present: rlq_pain anorexia rebound_tenderness, absent: ruq_pain, advice: ct observe systemic_illness other_diagnosis_likely, paper_advice: examine observe systemic_illness other_diagnosis_likely}
A stable patient with normal tests:
  {age: 35, sex: male, temperature: 36.8, heart_rate: 72, systolic_bp: 124, wbc: 7, bilirubin: 0.6, alt: 22, lipase: 30, absent: ruq_pain murphy_sign,
   advice: no_further_imaging observe, urgency: routine}
A slightly wide duct beside appendicitis is no reason for ERCP:
  {age: 30, sex: male, temperature: 37.6, wbc: 14, alt: 70, bilirubin: 0.7, alp: 80, us_cbd_diameter: 7, present: rlq_pain, absent: ruq_pain us_gallstones,
   advice: mri observe cholangitis}
